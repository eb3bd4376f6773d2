"""Incremental runs, subsets, full refresh, and runs that were cut short."""

import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sdp_dagster.assets.runs.launch import Launch
from sdp_dagster.backends.base import Progress
from sdp_dagster.backends.spark.backend import SparkBackend
from sdp_dagster.backends.spark.sources.files.log import FileLog
from sdp_dagster.backends.spark.tables.output import Output
from sdp_dagster.backends.spark.tables.run import TableRun
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import read_project
from tests.sandbox import failed_rows, statuses

RULES = {"expect_or_drop": {"positive": "id > 0"}, "expect_or_quarantine": {"negative": "id < 0"}}
SCD2 = {"keys": ["id"], "sequence_by": "n", "scd_type": 2}


def crash_after(monkeypatch, owner, method, when=lambda *_: True):
    """The call takes effect, and the run dies before it can go on."""
    original = getattr(owner, method)

    def dying(self, *arguments):
        result = original(self, *arguments)
        if when(*arguments):
            raise RuntimeError("killed")
        return result

    monkeypatch.setattr(owner, method, dying)


def test_an_idle_run_needs_no_jvm_and_repeats_its_counts(lake, monkeypatch):
    lake.bronze("t", "id INT", rules=RULES)
    lake.silver("t", "b.t")
    lake.land("t", [{"id": 1}, {"id": -1}])
    first = lake.run()

    with monkeypatch.context() as patch:
        patch.setattr(SparkBackend, "_spark", lambda _: pytest.fail("Spark was asked for"))
        idle = lake.run()

    assert set(statuses(idle).values()) == {"unchanged"}
    assert {name: (r.checks, r.facts) for name, r in idle.items()} == {n: (r.checks, r.facts) for n, r in first.items()}
    assert failed_rows(idle["b.t"]) == {"positive": 1, "negative": 1}

    # A batch that leaves nothing to append must not hold up the next one.
    lake.land("t", [{"id": 0}])
    assert statuses(lake.run()) == {"b.t": "unchanged", "b.t_q": "unchanged", "s.t": "unchanged"}
    lake.land("t", [{"id": 2}])
    assert statuses(lake.run(layer="bronze")) == {"b.t": "updated", "b.t_q": "unchanged"}
    assert lake.rows("s.t", "id") == [1]
    assert statuses(lake.run("s.t")) == {"s.t": "updated"}
    assert lake.rows("s.t", "id") == [1, 2]

    lake.write("t.bronze.rules.json", RULES | {"expect_or_drop": {}, "expect_or_fail": RULES["expect_or_drop"]})
    assert failed_rows(lake.run()["b.t"]) == {"negative": 0}


@pytest.mark.parametrize("mode", ["split", "combined"])
def test_split_runs_a_layer_at_a_time_and_combined_does_not_wait(lake, mode):
    lake.bronze("quick", "id INT")
    lake.bronze("held", "id INT")
    lake.silver("quick", "b.quick")
    for table in ("quick", "held"):
        lake.land(table, [{"id": 1}])
    registry, finished = lake.registry(mode=mode), []
    lock = SparkBackend(registry)._stores.table_lock("b.held")

    class Releaser(Progress):
        def finished(self, result):
            finished.append(result.name)
            if result.name == {"split": "b.quick", "combined": "s.quick"}[mode]:
                lock.release()

    lock.acquire()
    success, _ = Launch(registry, None, None).run(False, Releaser())

    assert success
    assert finished == ["b.quick", *{"split": ["b.held", "s.quick"], "combined": ["s.quick", "b.held"]}[mode]]
    assert lake.rows("s.quick") == lake.rows("b.held") == [(1,)]


def test_an_interrupt_stops_the_run_and_the_next_one_goes_on(lake, monkeypatch):
    lake.bronze("t", "id INT", options={"cloudFiles.maxFilesPerTrigger": 1})
    lake.silver("t", "b.t")
    for i in range(3):
        lake.land("t", [{"id": i}])
    commit = FileLog.commit

    def commit_and_interrupt(log, batch):
        commit(log, batch)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(FileLog, "commit", commit_and_interrupt)
        results = lake.attempt()

    assert statuses(results) == {"b.t": "failed", "s.t": "skipped"}
    assert all("interrupted" in result.error for result in results.values())
    assert lake.rows("b.t") == [(0,)]
    lake.run()
    assert lake.rows("s.t", "id") == [0, 1, 2]


def test_two_runs_at_once_queue(lake):
    lake.bronze("t", "id INT")
    lake.land("t", [{"id": 1}])
    registry = lake.registry()

    def run(_):
        return [r.status for r in SparkBackend(registry).run(registry.pipelines[0], ["b.t"], Progress())]

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(run, range(2))) == [["unchanged"], ["updated"]]
    assert lake.rows("b.t") == [(1,)]


def test_a_full_refresh_is_refused_unless_every_dependant_starts_over(lake):
    lake.bronze("t", "id INT", rules=RULES)
    row = lake.silver("far", "b.t_q", data_flow_group="other")
    gone = lake.land("t", [{"id": 1}, {"id": -1}])
    lake.run()
    gone.unlink()
    lake.land("t", [{"id": 2}, {"id": -2}])

    error = lake.attempt("b.t", full_refresh=True)["b.t"].error
    assert error.endswith('feed s.far, which must start over too. Select: key:"b/t" or key:"s/far"')
    row["silver_table_properties"] = {"pipelines.reset.allowed": "False"}
    assert "s.far, where `pipelines.reset.allowed` is false" in lake.attempt(full_refresh=True)["b.t"].error
    assert lake.rows("b.t", "id") == [1]

    del row["silver_table_properties"]
    version = lake.run()["b.t"].facts.version
    lake.run(error.split("Select: ")[1], full_refresh=True)
    assert lake.rows("b.t", "id") == [2]
    assert lake.rows("s.far", "id") == [-2]
    before = lake.spark.read.format("delta").option("versionAsOf", version).load(str(lake.path("b.t")))
    assert before.count() == 2


def test_a_full_refresh_that_fails_keeps_the_old_rows_and_the_next_run_finishes_it(lake):
    properties = {"delta.appendOnly": "true"}
    lake.bronze("t", "id INT", rules={"expect_or_fail": {"ok": "id > 0"}}, bronze_table_properties=properties)
    lake.silver("far", "b.t", data_flow_group="other")
    old = lake.land("t", [{"id": 1}])
    lake.run()
    old.write_text('{"id": -1}')

    assert statuses(lake.attempt(full_refresh=True)) == {"b.t": "failed", "s.far": "skipped"}
    assert "halfway through a full refresh" in lake.attempt("s.far")["s.far"].error
    assert lake.rows("b.t") == lake.rows("s.far") == [(1,)]

    old.write_text('{"id": 2}')
    lake.run()
    assert lake.rows("b.t") == lake.rows("s.far") == [(2,)]


def test_a_run_killed_between_any_two_commits_converges(lake, monkeypatch):
    lake.bronze("t", "id INT, n INT", rules=RULES)
    lake.silver("t", "b.t", silver_cdc_apply_changes=SCD2)
    lake.silver("plain", "b.t")
    deaths = [
        (DeltaTable, "create", lambda *arguments: arguments[-1].app_id.endswith("/main")),
        (Output, "append", lambda _, txn: txn.app_id.endswith("/quarantine")),
        (FileLog, "commit", lambda _: True),
        (DeltaTable, "append", lambda _, txn: txn.app_id.endswith(("/log", "/main")) and "/s." in txn.app_id),
        (TableRun, "_run_flow", lambda *_: True),
    ]
    lake.land("t", [{"id": 1, "n": 1}, {"id": -1, "n": 1}])
    for death in deaths:
        with monkeypatch.context() as patch:
            crash_after(patch, *death)
            assert any("killed" in (result.error or "") for result in lake.attempt().values())
        if death[1] == "commit":
            # Delta skipped both writes of this replay, and the counts of the killed run still arrive.
            assert failed_rows(lake.run("b.t")["b.t"]) == {"positive": 1, "negative": 1}
            lake.land("t", [{"id": 1, "n": 2}])

    lake.run()

    assert lake.rows("b.t") == lake.rows("s.plain") == [(1, 1), (1, 2)]
    assert lake.rows("b.t_q") == [(-1, 1)]
    assert lake.rows("s.t") == [(1, 1, 1, 2), (1, 2, 2, None)]


def test_changes_that_a_killed_run_logged_are_merged_even_if_their_file_is_gone(lake, monkeypatch):
    lake.bronze("t", "id INT, n INT", bronze_cdc_apply_changes=SCD2)
    file = lake.land("t", [{"id": 1, "n": 1}])
    with monkeypatch.context() as patch:
        crash_after(patch, DeltaTable, "append")
        assert lake.attempt()["b.t"].status == "failed"
    file.unlink()

    assert lake.run()["b.t"].facts.total_rows == 1


def test_files_that_change_after_a_killed_run_wrote_them_count_as_read(lake, monkeypatch):
    lake.bronze("t", "id INT", options={"cloudFiles.allowOverwrites": True})
    grows, strays = lake.land("t", [{"id": 1}]), lake.land("t", [{"id": 2}])
    with monkeypatch.context() as patch:
        crash_after(patch, DeltaTable, "create")
        assert lake.attempt()["b.t"].status == "failed"
    grows.write_text('{"id": 30}')
    aside = strays.rename(lake.folder / "aside")
    lake.run()
    aside.rename(strays)

    lake.run()

    assert lake.rows("b.t", "id") == [1, 2, 30]


def test_edits_that_would_lose_rows_or_a_table_are_stopped(lake):
    lake.spark.range(1).write.format("delta").save(str(lake.path("x.precious")))
    switched = lake.bronze("switched", "id BIGINT")
    lake.bronze("squatter")
    undeclared = lake.bronze("undeclared", "id INT", rules={"expect_or_fail": {"has_id": "id IS NOT NULL"}})
    lake.land("switched", [{"id": 5}])
    lake.land("undeclared", [{"id": "text"}])
    lake.attempt()
    details = {"source_database": "x", "source_table": "precious"}
    switched |= {"source_format": "delta", "source_details": details, "bronze_reader_options": None}
    lake.flows[1]["bronze_table_path_dev"] = str(lake.path("x.precious"))
    lake.write("sdp.yml", "targets: {dev: {external_writes: true}}")
    lake.land("squatter", [{"id": 1}])
    del undeclared["source_details"]["source_schema_path"]

    results = lake.attempt()

    assert "reads another source: x.precious instead of json files" in results["b.switched"].error
    assert "no record of what it has read" in results["b.squatter"].error
    assert lake.rows("x.precious") == [(0,)]
    assert lake.rows("b.undeclared", "id") == ["text"]


def test_a_full_refresh_respects_other_files_and_late_protection(lake):
    row = lake.bronze("t", "id INT")
    lake.write("other.json", [lake.silver("t", "b.t")])
    lake.flows.pop()
    file = lake.land("t", [{"id": 1}])
    lake.run()

    alone = read_project(lake.folder / "onboarding.json", Overrides())
    _, (result,) = Launch(alone, None, None).run(True, Progress())
    assert "feed s.t" in result.error

    file.unlink()
    file.parent.rmdir()
    assert "does not exist" in lake.attempt(full_refresh=True)["b.t"].error
    file.parent.mkdir()
    row["bronze_table_properties"] = {"pipelines.reset.allowed": False}
    assert "withdrawn" in lake.run()["b.t"].notes[0]
    assert lake.rows("b.t") == lake.rows("s.t") == [(1,)]


def test_state_and_table_that_have_lost_each_other_stop_with_the_way_out(lake):
    tables = ("no_state", "no_checkpoint", "no_table")
    for table in tables:
        lake.bronze(table, "id INT")
        lake.land(table, [{"id": 1}])
    lake.run()
    shutil.rmtree(lake.warehouse / "_sdp/tables/b/no_state")
    shutil.rmtree(next(lake.warehouse.glob("_sdp/tables/b/no_checkpoint/*/checkpoints")))
    shutil.rmtree(lake.path("b.no_table"))
    for table in tables:
        lake.land(table, [{"id": 2}])

    assert all("full refresh" in result.error for result in lake.attempt().values())
    lake.run(full_refresh=True)
    assert [lake.rows(f"b.{table}", "id") for table in tables] == [[1, 2]] * 3

    lake.write(".sdp/warehouse/_sdp/format.json", {"version": 99})
    assert "format version 99" in lake.attempt()["b.no_table"].error
