"""What `onboard`, `import` and the asset do before they reach storage."""

import json

import dagster as dg
import pytest
from typer.testing import CliRunner

from sdp_dagster import build_definitions
from sdp_dagster.cli.main import app
from sdp_dagster.dataflowspec.destination import Choices, SpecTable, destination
from sdp_dagster.dataflowspec.job import Request, with_job
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import read_project
from tests.standin.sql_warehouse import WAREHOUSE_ID, SqlWarehouse


def run(*arguments, status=0):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if status < 2 else None


def job(project, flags=None, **settings):
    project.bronze("t")
    project.save()
    path = project.write("job/details.json", {"onboarding_file_path": "../onboarding.json", "env": "dev"} | settings)
    request = with_job(Request(path, Overrides(), flags or Choices()), needs_file=True)
    registry = read_project(request.path, request.overrides)
    codes = [diagnostic.code for diagnostic in (*request.diagnostics, *registry.diagnostics)]
    return destination(registry.project, request.choices), codes


@pytest.mark.parametrize(
    ("written", "overwrites", "codes"),
    [("True", True, []), ("true", False, ["no-effect"]), (True, False, ["no-effect"]), ("False", False, [])],
)
def test_a_job_overwrites_only_on_the_exact_word(project, written, overwrites, codes):
    place, found = job(project, overwrite=written)

    assert (place.overwrite, found) == (overwrites, codes)


def test_a_job_names_the_tables_and_flags_outrank_it(project):
    settings = {"onboard_layer": "silver", "uc_catalog_name": "c", "dlt_meta_schema": "m", "version": "v2", "envv": "x"}
    settings |= {"silver_dataflowspec_table": "Specs", "silver_dataflowspec_path": "/out", "import_author": "ann"}
    place, codes = job(project, Choices(version="v3"), **settings)

    assert (place.tables, place.version, place.author) == ((SpecTable("silver", "c.m.specs"),), "v3", "ann")
    assert "external_writes" in place.notes[0]
    assert sorted(codes) == ["old-spelling", "unknown-field"]

    project.write("sdp.yml", {"targets": {"dev": {"external_writes": True}}})
    assert job(project, **settings)[0].tables[0].path == "/out"
    assert job(project, **settings, uc_enabled="True")[0].tables[0].path is None
    assert "sdp-dagster onboard" in str(run("validate", project.folder / "job/details.json", status=1))


def test_mistakes_are_refused_before_anything_starts(project):
    row = project.bronze("t")
    missing = project.write("job/details.json", {"onboarding_file_path": "dbfs:/conf/o.json"})
    new = project.folder / "new"

    assert "details.json:2: dbfs:/conf/o.json is not on this machine" in run("onboard", missing, status=1)["error"]
    assert "cannot name the bronze" in project.command("onboard", "--database", "../x", status=1)["error"]
    assert "runs on Spark" in project.command("onboard", "--sql-warehouse", "x", status=1)["error"]
    assert "There is no table" in run("import", new, "--from", project.folder, status=1)["error"]
    run("import", new, "--bronze", "a/b", "--silver", "c", status=2)
    row["bronze_reader_options"]["cloudFiles.awsSecretKey"] = "hunter2"
    answer = project.command("onboard", status=1)
    assert ("error", "security-field") in [(d["severity"], d["code"]) for d in answer["diagnostics"]]
    assert "hunter2" not in str(answer)
    assert not project.warehouse.exists()
    assert not new.exists()


def test_a_statement_that_outlasts_the_limit_is_cancelled(cloud):
    cloud.bronze("t")
    assert "No database is named" in cloud.command("onboard", status=1)["error"]
    cloud.settings["sdp_meta_schema"] = "meta"
    assert "sql_warehouse_id" in cloud.command("onboard", status=1)["error"]
    cloud.target |= {"sql_warehouse_id": WAREHOUSE_ID, "timeout_minutes": 0.005}
    warehouse = SqlWarehouse(cloud.workspace)

    assert "time limit" in cloud.command("onboard", status=1)["error"]
    assert (warehouse.statements, warehouse.cancelled) == (
        ["DESCRIBE TABLE `main`.`meta`.`bronze_dataflowspec`"],
        ["0"],
    )


def test_the_assets_are_off_by_default_and_load_without_a_workspace(cloud):
    def keys():
        graph = build_definitions(cloud.save()).resolve_asset_graph()
        return graph.asset_keys_for_group("dataflowspec")

    cloud.bronze("t")
    assert keys() == set()
    cloud.settings["dataflowspec"] = {"asset": True, "database": "meta"}
    assert keys() == {dg.AssetKey(["main", "meta", f"{layer}_dataflowspec"]) for layer in ("bronze", "silver")}
    assert cloud.workspace.requests == []
