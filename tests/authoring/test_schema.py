"""The JSON Schemas agree with `validate`: they pass what it passes, and flag typos and wrong types."""

import copy
import json
import re
from functools import cache
from typing import Literal, get_args

import pytest
import yaml
from jsonschema import Draft7Validator
from typer.testing import CliRunner

from sdp_dagster.authoring.schema.files import KINDS, json_schema, read_vocabulary
from sdp_dagster.authoring.schema.flows import Vocabulary
from sdp_dagster.authoring.schema.settings import settings_schema
from sdp_dagster.cli.main import app
from sdp_dagster.onboarding.field_types import Single
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import read_project
from sdp_dagster.project.settings import models as settings
from sdp_dagster.project.settings.base import Model
from tests.dataflowspec.projects import every_feature
from tests.onboarding import test_rows, test_streams_and_hooks
from tests.project import test_files, test_project
from tests.runtime.test_every_field import CASES, SIDE_FILES
from tests.sandbox import ROOT

DEV = Vocabulary(("dev",))


@cache
def validator(kind, vocabulary=DEV):
    return Draft7Validator(json_schema(kind, vocabulary))


def passes(kind, value, vocabulary=DEV):
    return validator(kind, vocabulary).is_valid(value)


def parsed(content):
    text = content if isinstance(content, str) else content.decode(json.detect_encoding(content))
    try:
        return json.loads(text)
    except ValueError:
        return next(yaml.safe_load_all(text))


def refused_files(folder):
    """Each JSON and YAML file of a project is held to the schema of its kind."""
    vocabulary, rows = read_vocabulary(folder)[1], read_project(folder, Overrides()).project.files
    found = {}
    for path in (path for path in folder.rglob("*") if path.suffix in (".json", ".yml")):
        if not {"data", "examples", ".sdp"} & set(path.relative_to(folder).parts):
            value = parsed(path.read_bytes())
            side = "transformations" if isinstance(value, list) else "rules"
            kind = "settings" if path.name == "sdp.yml" else "onboarding" if path in rows else side
            found[path.name] = passes(kind, value, vocabulary)
    assert len(found) > 1
    return [name for name, passed in found.items() if not passed]


def run(*arguments, status=0):
    result = CliRunner().invoke(app, ["schema", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.mark.parametrize("settings_file", sorted((ROOT / "onboarding").rglob("sdp.yml")), ids=lambda p: p.parent.name)
def test_the_examples_pass(settings_file):
    assert refused_files(settings_file.parent) == []


def test_a_project_with_every_feature_passes(project):
    assert refused_files(every_feature(project).save()) == []


@pytest.mark.parametrize("name", test_files.SAME)
def test_every_form_of_a_file_passes(name):
    assert passes("onboarding", parsed(test_files.SAME[name]))


def test_the_schema_and_validate_agree_on_the_type_of_every_field(project):
    for name, content in SIDE_FILES.items():
        project.write(name, content)
    base = project.bronze("t", silver_database_dev="s", silver_table="t")

    for known, needs, (*parents, field), value in CASES:
        row = holder = project.flows[0] = copy.deepcopy(base | needs)
        for key in parents:
            holder = holder[key]
        holder[field] = value
        row = {key: item for key, item in row.items() if item is not None}
        assert passes("onboarding", row) or {"warning:unknown-field", "error:not-supported"} & {*project.problems()}, (
            field
        )

        # Nothing takes a list of lists, so the schema must not either.
        holder[field] = [["x"]]
        assert not passes("onboarding", project.flows[0]), field
        described = known and known.names.get(field.replace("_dev", "_{env}"))
        if (not described or described.type in get_args(Single)) and not field.startswith(
            ("source_", "create_", "snapshot_")
        ):
            holder[field] = ["x", "y"]
            assert "error:bad-value" in project.problems(), field


MISTAKES = [m for m in (*test_rows.MISTAKES, *test_streams_and_hooks.MISTAKES) if m[1].endswith("unknown-field")]


@pytest.mark.parametrize(
    "mistake", [m[0] for m in MISTAKES if not re.search("properties|snapshot", str(m[0]))], ids=str
)
def test_a_key_that_validate_does_not_know_is_flagged(project, mistake):
    row = project.bronze("t", **mistake)

    assert not (passes("onboarding", row) and passes("rules", mistake.get("rules", {})))


@pytest.mark.parametrize(
    ("more", "accepted"),
    [
        ({"bronze_database_prod": "{unfilled}", "bronze_catalog_prod": "c", "bronze_database_pre_dev": "x"}, True),
        ({"bronze_catalog_dev": "c", "bronze_catalog_qa": "d"}, True),
        ({"bronze_sink": None, "bronze_table_partitions": "", "bronze_cdc_apply_changes": {}}, True),
        ({"bronze_cluster_by_auto": "{no}", "source_format": "{kind}"}, True),
        ({"options": {"MULTILINE": "Yes", "fs.s3a.endpoint": "x", "cloudFiles.useNotifications": True}}, True),
        ({"bronze_catalog_dve": "c"}, False),
        ({"bronze_catalog": "c"}, False),
        ({"bronze_database_quarantine": "q"}, False),
        ({"details": {"source_path": "x"}}, False),
        ({"bronze_cluster_by_auto": "maybe"}, False),
        ({"source_format": "cloudfile"}, False),
        ({"data_format": "jsonl"}, False),
        ({"bronze_table_properties": "a=b"}, False),
        ({"bronze_cdc_apply_changes": {"keys": "id", "sequence_by": "n", "scd_type": 3}}, False),
        ({"bronze_cdc_apply_changes": {"keys": "id", "scd_type": 1}}, False),
    ],
    ids=str,
)
def test_rows_get_the_verdict_of_validate(project, more, accepted):
    row = project.bronze("t", **more)
    project.write("sdp.yml", {"variables": {"no": "false", "kind": "cloudFiles"}})

    assert (project.problems() == []) == accepted
    assert passes("onboarding", [row], read_vocabulary(project.folder)[1]) == accepted


def test_a_placeholder_needs_no_quotes():
    assert passes("onboarding", yaml.safe_load("{data_flow_id: 1, data_flow_group: g, bronze_catalog_dev: {catalog}}"))


CLUSTER = "{autoscale: {min_workers: 1, max_workers: '4', mode: enhanced}, aws_attributes: {first_on_demand: 1}}"


@pytest.mark.parametrize(
    ("text", "accepted"),
    [
        (test_project.SETTINGS, True),
        ("", True),
        ("ansi: 'Yes'\nkeep_last_good: 0\nsensors: {files_seconds: '5'}\nlayers:\nunused:", True),
        (
            "targets: {dev: , x: {backend: ' Databricks', observe_only: true, pipeline_ids: {g: a, h: {bronze: b}}}}",
            True,
        ),
        (f"targets: {{x: {{pipeline: {{channel: preview, run_as: a@b.co, bronze: {{clusters: {CLUSTER}}}}}}}}}", True),
        ("groups: {g: {owners: 'team:a', pipeline: {notifications: {email_recipients: a}}}}", True),
        ("groups: {g: {freshness: {fail_after: 6h}}}\ntolerances: {b.t: {r: {warn_above: 1, error_above: 2%}}}", True),
        ("timezon: UTC", False),
        ("ansi: maybe", False),
        ("variables: [a]", False),
        ("targets: {dev: text}", False),
        ("targets: {dev: {warehose: x}}", False),
        ("targets: {dev: {backend: duckdb}}", False),
        ("targets: {dev: {timeout_minutes: 0}}", False),
        ("targets: {dev: {pipeline_ids: {g: {bronz: a}}}}", False),
        ("targets: {dev: {pipeline: {clusters: [{autoscale: {min_workers: 1}}]}}}", False),
        ("targets: {dev: {pipeline: {silver: {clusters: [{num_workers: two}]}}}}", False),
        ("groups: {g: {freshness: {fail_after: 6}}}", False),
    ],
)
def test_settings_get_the_verdict_of_validate(project, text, accepted):
    project.write("sdp.yml", text)
    problems = [d for d in project.registry().diagnostics if d.code in ("bad-value", "unknown-field")]

    assert (problems == []) == accepted
    assert passes("settings", yaml.safe_load(text)) == accepted


@pytest.mark.parametrize(
    ("kind", "text", "accepted"),
    [
        ("rules", "{has_id: id > 0, always: true}", True),
        ("rules", "[{expect_all: {r: id > 0}, expect_or_drop: }]", True),
        ("rules", "{expect: [id > 0]}", False),
        ("rules", "{expect: {r: {a: b}}}", False),
        ("rules", "{expect: {r: id > 0}, stray: id > 1}", False),
        (
            "transformations",
            "{target_table: t, select_exp: '*', where_clause: id > 0, target_partition_cols: []}",
            True,
        ),
        ("transformations", "[{target_table: t, select_expr: [id]}]", False),
        ("transformations", "[{target_table: t, target_partition_cols: [id]}]", False),
        ("transformations", "[{select_exp: [id]}]", False),
    ],
)
def test_side_files_get_the_verdict_of_validate(project, kind, text, accepted):
    project.write("side.yml", text)
    project.bronze("t")
    engine = {"silver_quality_engine": "lakeflow", "silver_quality_rules_path_dev": "side.yml"}
    engine |= {"silver_database_quarantine_dev": "s", "silver_quarantine_table": "q"}
    project.silver("t", "b.t", **(engine if kind == "rules" else {"silver_transformation_json_dev": "side.yml"}))

    assert (set(project.problems()) <= {"warning:quarantine-target"}) == accepted
    assert passes(kind, yaml.safe_load(text)) == accepted


def test_every_setting_has_a_description():
    models = settings_schema()["definitions"]
    members = [(f"{m}.{name}", member) for m, model in models.items() for name, member in model["properties"].items()]
    assert len(members) > 100
    assert [name for name, member in members if "description" not in member] == []


def test_a_later_setting_appears_by_itself():
    class Report(Model):
        files: list[str]
        style: Literal["plain", "rich"] | None = None

    class Later(settings.Settings):
        reports: tuple[Report, ...] = ()

    schema = settings_schema(Later)
    schema["definitions"] |= json_schema("settings", DEV)["definitions"]
    check = Draft7Validator(schema).is_valid

    assert check({"reports": [{"files": ["a"], "style": "rich"}]})
    assert not check({"reports": [{"files": ["a"], "style": "poor"}]})
    assert not check({"reports": [{"file": ["a"]}]})


def test_the_command_prints_valid_schemas_also_outside_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    schemas = json.loads(run().stdout)

    assert tuple(schemas) == KINDS
    for kind, schema in schemas.items():
        Draft7Validator.check_schema(schema)
        assert json.loads(run(kind, "--json").stdout) == schema
    row = {"data_flow_id": 1, "data_flow_group": "g", "bronze_database_anything": "b"}
    assert Draft7Validator(schemas["onboarding"]).is_valid(row)
    assert "no onboarding file" in run("--write", status=1).stderr
    assert list(tmp_path.iterdir()) == []
    run("flows", status=2)


def test_write_renews_the_files_with_the_projects_environments(project):
    project.bronze("t", bronze_database_qa="b", bronze_tabel_comment="Mistakes do not stop it.")
    project.write("sdp.yml", {"targets": {"dev": {}, "live": {"env": "production"}}})
    stale = project.write(".sdp-schemas/onboarding.json", "{}")

    report = json.loads(run("--project", project.save(), "--write", "--json").stdout)

    assert report == {
        "success": True,
        "files": [f".sdp-schemas/{kind}.json" for kind in KINDS],
        "error": None,
        "notes": [],
        "diagnostics": [],
    }
    keys = json.loads(stale.read_text())["definitions"]["row"]["properties"]
    assert [key for key in keys if key.startswith("silver_table_path")] == [
        f"silver_table_path_{env}" for env in ("dev", "production", "qa")
    ]

    before = stale.read_text()
    project.write("sdp.yml", "targets: [")
    report = json.loads(run("--project", project.folder, "--write", "--json", status=1).stdout)
    assert ([d["code"] for d in report["diagnostics"]], stale.read_text()) == (["syntax"], before)
