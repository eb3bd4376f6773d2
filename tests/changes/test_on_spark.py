"""The guard, `--changed` and `--dry-run` on a real warehouse."""

import shlex

from typer.testing import CliRunner

from sdp_dagster.cli.main import app
from tests.assets.test_sensors import Sensor
from tests.changes.test_plan import kinds
from tests.sandbox import files


def outcome(report):
    return {table["name"]: table["status"] for table in report["tables"]}


def snapshot(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_an_edit_that_needs_a_full_refresh_writes_nothing_until_its_command_is_run(lake, instance):
    row = lake.bronze(
        "t", "id INT", bronze_append_flows=[{"name": "more", **files("more", **{"cloudFiles.schemaHints": "id INT"})}]
    )
    lake.silver("t", "b.t", ["id"])
    other = lake.bronze("other", "id INT")
    for name in ("t", "more"):
        lake.land(name, [{"id": 1}])
    lake.run()
    arrivals = Sensor(lake, instance, "new_files")
    assert (lake.command("plan")["tables"], arrivals.tick()) == ([], None)
    row["bronze_append_flows"][0]["name"], other["bronze_table_comment"] = "renamed", "New."
    before = snapshot(lake.path("b.t"))

    assert kinds(lake.command("plan")) == {"b.t": "full_refresh", "b.other": "metadata"}
    report = lake.command("materialize", "--changed", status=1)
    assert outcome(report) == {"b.t": "failed", "b.other": "updated", "s.t": "skipped"}
    assert snapshot(lake.path("b.t")) == before

    command = shlex.split(report["tables"][0]["error"].partition("or run: ")[2])
    assert CliRunner().invoke(app, command[1:]).exit_code == 0
    assert (lake.rows("s.t"), lake.command("plan")["tables"]) == ([(1,), (1,)], [])

    # A dry run meets the stored table's types, and the columns that new files would bring.
    lake.land("more", [{"id": 2, "note": "x"}])
    lake.silver("notes", "b.t", ["note"])
    lake.write("t.select.json", [{"target_table": "t", "select_exp": ["concat(id, 'x') AS id"]}])
    before = snapshot(lake.warehouse)
    report = lake.command("materialize", "--dry-run", status=1)
    errors = {table["name"]: table["error"] for table in report["tables"] if table["error"]}
    assert list(errors) == ["s.t"]
    assert errors["s.t"].startswith("The column id is int in the table and string in the new rows.")
    assert snapshot(lake.warehouse) == before


def test_a_dry_run_resolves_every_flow_and_creates_no_warehouse(lake):
    cdc = {"keys": ["id"], "sequence_by": "id", "scd_type": 2}
    lake.bronze("t", rules={"expect_or_quarantine": {"bad": "id < 0"}})
    lake.bronze("empty")
    lake.silver(
        "good", "b.t", silver_cdc_apply_changes=cdc, silver_table_properties={"delta.enableChangeDataFeed": True}
    )
    lake.silver(
        "feed", "s.good", ["__END_AT AS until", "_change_type AS kind"], silver_reader_options={"readChangeFeed": True}
    )
    lake.silver("function", "b.t", ["no_such_function(id) AS x"])
    lake.silver("below", "s.function")
    lake.silver("rule", "b.t_q", rules={"expect": {"r": "nope > 0"}})
    lake.silver("layout", "b.t", silver_cluster_by="nope")
    lake.silver("waits", "b.empty")
    lake.land("t", [{"id": 1}])

    tables = {table["name"]: table for table in lake.command("materialize", "--dry-run", status=1)["tables"]}

    assert {name: t["status"] for name, t in tables.items() if t["status"] != "unchanged"} == {
        "s.function": "failed",
        "s.below": "skipped",
        "s.rule": "failed",
        "s.layout": "failed",
    }
    assert "UNRESOLVED_ROUTINE" in tables["s.function"]["error"]
    assert "The rule r" in tables["s.rule"]["error"]
    assert tables["s.waits"]["notes"][-1].startswith("Not validated")
    assert not (lake.folder / ".sdp").exists()
