"""What commit 63ff443 stored and answered still holds. Change the product if this fails, and never the stored files.

`released/warehouse-1/make.py` loaded a first day, and killed the next run with two batches half written.
"""

import json
import re
import shutil
import tarfile
from pathlib import Path

import dagster as dg
import pytest
from typer.testing import CliRunner

from sdp_dagster import build_definitions
from sdp_dagster.cli.main import app
from tests.sandbox import Sandbox

RELEASE = Path(__file__).with_name("released") / "warehouse-1"

ROWS = {
    # The killed run wrote order 3, and left order 4 in the outbox.
    ("bronze.orders", "id quantity"): [(1, 2), (3, 12), (5, 1)],
    ("bronze.bad_orders", "id quantity _errors[0].name"): [
        (2, 0, "is_positive"),
        (4, -1, "is_positive"),
        (6, -2, "is_positive"),
    ],
    ("bronze.moves", "id city seq"): [
        (1, "Bern", 30),
        (1, "Kyiv", 20),
        (1, "Oslo", 10),
        (2, "Lima", 40),
        (2, "Rome", 10),
        (3, "Riga", 30),
    ],
    # The killed run logged Bern and Riga, and merged neither. Kyiv comes late.
    ("silver.customers", "id city __START_AT __END_AT"): [
        (1, "BERN", 30, None),
        (1, "KYIV", 20, 30),
        (1, "OSLO", 10, 20),
        (2, "LIMA", 40, None),
        (2, "ROME", 10, 40),
        (3, "RIGA", 30, None),
    ],
    # JUG's late price loses. So does POT's, to a delete that only the stored change log knows.
    ("bronze.prices", "sku price seq"): [("CUP", 4, 30), ("JUG", 8, 10)],
    ("bronze.stock", "sku on_hand __START_AT __END_AT"): [
        ("CUP", 35, 2, None),
        ("CUP", 40, 1, 2),
        ("JUG", 5, 1, None),
        ("PAN", 7, 1, 2),
        ("POT", 2, 2, None),
    ],
    ("gold.stock_value", "sku value"): [("CUP", 140), ("JUG", 40), ("POT", None)],
}


@pytest.fixture
def fresh(tmp_path):
    return shutil.copytree(RELEASE / "project", tmp_path / "project")


@pytest.fixture
def stored(fresh):
    """The project as the kill left it, in another folder. The archive keeps the files' modification times."""
    with tarfile.open(RELEASE / "stored.tar.gz") as archive:
        # Python before 3.11.4 has no filters.
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(fresh)
    return fresh


def land(name, folder):
    shutil.copytree(RELEASE / "inputs" / name, folder / "landing", dirs_exist_ok=True)


def ask(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def comparable(value, like):
    """Without the keys that `like` lacks, and without what differs by the run or the release."""
    if isinstance(value, dict) and isinstance(like, dict):
        return {key: comparable(value[key], like[key]) for key in like if key in value}
    if isinstance(value, list) and isinstance(like, list) and len(value) == len(like):
        if all(isinstance(item, dict) and "name" in item for item in value + like):
            # Tables are reported as they finish.
            value, like = (sorted(items, key=lambda item: item["name"]) for items in (value, like))
        return list(map(comparable, value, like))
    # The uploaded code lies in a folder that is named by its digest.
    return re.sub(r"(?<=\.sdp-dagster/)[0-9a-f]+", "DIGEST", value) if isinstance(value, str) else value


def assert_as_released(name, answer, only=()):
    released = json.loads((RELEASE / "answers" / f"{name}.json").read_text())
    if only:
        released["tables"] = [table for table in released["tables"] if table["name"] in only]
    assert comparable(answer, released) == comparable(released, released)


def test_the_project_is_described_as_it_was(fresh):
    assert_as_released("validate", ask("validate", fresh))
    assert_as_released("plan-new", ask("plan", fresh))
    assert_as_released("deploy", ask("deploy", fresh, "--dry-run", "--target", "cloud"))
    specs = build_definitions(fresh).resolve_all_asset_specs()
    assert_as_released("code-versions", {spec.key.to_user_string(): spec.code_version for spec in specs})


def test_no_stored_table_counts_as_changed(stored):
    answer = ask("plan", stored)

    assert answer["tables"] == []
    assert_as_released("plan-applied", answer)
    assert ask("materialize", stored, "--changed")["tables"] == []


def test_the_released_dagster_yaml_opens_an_instance_that_keeps_events(tmp_path, monkeypatch):
    shutil.copy(RELEASE / "dagster.yaml", tmp_path)
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        instance.report_runless_asset_event(dg.AssetMaterialization("orders", description="Kept."))

    with dg.DagsterInstance.from_config(str(tmp_path)) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey("orders"))
    assert event.asset_materialization.description == "Kept."


def test_a_first_run_answers_as_it_did(fresh, spark):
    land("day-1", fresh)
    # The others would add three slow merges, which the second day covers.
    names = ("shop.bronze.orders", "shop.bronze.bad_orders", "shop.bronze.moves")

    assert_as_released("materialize-day-1", ask("materialize", fresh, "--select", ",".join(names)), only=names)


def test_the_stored_warehouse_finishes_its_killed_run_and_takes_a_second_day(stored, spark):
    lake = Sandbox(stored, spark)
    # Their fingerprints hold no absolute path, so they survive the move unless a stored hash has changed.
    idle = [lake.warehouse / f"_sdp/tables/shop/{name}/state.json" for name in ("bronze/stock", "gold/stock_value")]
    before = [file.stat().st_mtime_ns for file in idle]
    assert_as_released("materialize-idle", ask("materialize", stored, "--select", "moves,prices,stock,stock_value"))
    assert [file.stat().st_mtime_ns for file in idle] == before

    # Now only the outbox has order 4.
    (stored / "landing/orders/2.json").unlink()
    land("day-2", stored)
    answer = ask("materialize", stored)

    assert {(name, columns): lake.rows(f"shop.{name}", *columns.split()) for name, columns in ROWS} == ROWS
    assert_as_released("materialize-day-2", answer)
    assert_as_released("query", ask("query", "SELECT * FROM shop.gold.stock_value ORDER BY sku", "--project", stored))
    assert ask("plan", stored)["tables"] == []

    # The release kept no points, so only what has run since can be undone.
    history = ask("history", stored, "--select", "shop.bronze.stock")
    assert "cannot be undone" in history["notes"][0]
    ask("rewind", stored, "--select", "shop.bronze.stock", "--before", history["runs"][0]["id"], "--yes")
    assert lake.rows("shop.bronze.stock", "sku") == ["CUP", "JUG", "PAN"]
