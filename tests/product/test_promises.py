"""What a release promised stays true. The files in `released/` only ever gain entries."""

import json
from pathlib import Path

import typer

import sdp_dagster
from sdp_dagster.cli.main import app
from sdp_runtime.lakeflow.deployment import Deployment
from sdp_runtime.spec import code_version

RELEASED = Path(__file__).with_name("released")


def surface(command=None, name="sdp-dagster"):
    command = command or typer.main.get_command(app)
    flags = [flag for param in command.params for flag in (*param.opts, *param.secondary_opts) if flag.startswith("-")]
    below = (surface(sub, f"{name} {word}") for word, sub in getattr(command, "commands", {}).items())
    return {name: sorted(flags)} | {key: value for found in below for key, value in found.items()}


def tables(project):
    project.settings |= {"conventions": "medallion", "targets": {"dev": {"backend": "databricks", "catalog": "main"}}}
    project.bronze("t", "id INT, at INT", details={"source_path_dev": "/Volumes/main/landing/t"}, data_flow_id="1")
    project.silver(
        "t",
        "b.t",
        ["id", "at + 1 AS at"],
        rules={"expect": {"late": "at > 1"}, "expect_or_quarantine": {"no_id": "id IS NULL"}},
        silver_cdc_apply_changes={"keys": ["id"], "sequence_by": "at", "scd_type": 2},
        data_flow_id="2",
    )
    project.sql("CREATE MATERIALIZED VIEW v AS SELECT id, count(*) + 1L AS n FROM s.t WHERE at <= 9 GROUP BY id")
    return project.registry(mode="combined")


def test_every_released_command_flag_and_name_is_still_there():
    released, now = json.loads((RELEASED / "surface.json").read_text()), surface() | {"python": sdp_dagster.__all__}

    assert {name: [word for word in words if word in now.get(name, ())] for name, words in released.items()} == released


def test_specs_of_format_1_open_and_the_same_files_give_the_same_code_versions(project):
    stored = {d.table.name: d.table for d in Deployment.loads((RELEASED / "specs-1.json").read_text()).datasets}

    assert stored == tables(project).tables
    versions = json.loads((RELEASED / "code-versions.json").read_text())
    assert {name: code_version(table) for name, table in stored.items()} == versions
