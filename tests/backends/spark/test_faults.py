"""Inputs, checkpoints and state that are lost or damaged. Each run converges, or stops with the way out."""

import errno
import os
import shutil

import pytest

from sdp_dagster.backends.spark.backend import SparkBackend
from sdp_dagster.backends.spark.sources.files.reader import FileReader
from sdp_dagster.backends.spark.warehouse.delta.log import row_count
from sdp_dagster.backends.spark.warehouse.folders import write_json
from sdp_dagster.errors import EngineError
from tests.chaos.commits import failing, watched
from tests.sandbox import failed_rows, files, notes

MOVES = {"rules": {"expect_or_quarantine": {"positive": "id > 0"}}, "bronze_quality_engine": "lakeflow"}
SCD1 = {"keys": ["id"], "scd_type": 1}


def die_after(lake, label):
    with failing(label, RuntimeError("killed")):
        assert any("killed" in (result.error or "") for result in lake.attempt().values())


def checkpoint(lake, table):
    return next(lake.warehouse.glob(f"_sdp/tables/{table}/*/checkpoints/main"))


def test_a_half_written_batch_ends_as_it_began_whatever_becomes_of_its_files(lake):
    lake.bronze("t", "id INT", options={"cloudFiles.allowOverwrites": True}, **MOVES)
    rewritten, removed = lake.land("t", [{"id": 1}, {"id": -1}]), lake.land("t", [{"id": -2}])
    die_after(lake, "create b/t")
    rewritten.write_text('{"id": -30}')
    removed.unlink()
    lake.write(".sdp/warehouse/_sdp/tables/b/t/.state.json." + "0" * 32, "{")

    result = lake.run()["b.t"]

    assert (lake.rows("b.t", "id"), lake.rows("b.t_q", "id")) == ([1], [-30, -2, -1])
    assert failed_rows(result) == {"positive": 3}
    assert [*lake.warehouse.rglob("outbox-*"), *lake.warehouse.rglob(".state.json.*")] == []


def test_a_batch_of_changes_that_were_all_quarantined_keeps_them(lake):
    lake.bronze("t", "id INT", bronze_cdc_apply_changes=SCD1 | {"sequence_by": "id"}, **MOVES)
    file = lake.land("t", [{"id": -1}])
    die_after(lake, "append b/t/cdc")
    file.unlink()

    assert failed_rows(lake.run()["b.t"]) == {"positive": 1}
    assert lake.rows("b.t_q", "id") == [-1]


def test_checks_forget_a_batch_that_wrote_nothing_and_whose_file_is_gone(lake):
    lake.bronze("t", "id INT", rules={"expect": {"positive": "id > 0"}})
    file = lake.land("t", [{"id": -1}])
    with failing("create b/t", RuntimeError("killed"), written=False):
        lake.attempt()
    file.unlink()

    assert failed_rows(lake.run()["b.t"]) == {"positive": 0}


def test_history_is_not_rewritten_from_an_older_checkpoint(lake):
    lake.snapshots("t", "landing/t", {"keys": ["id"], "scd_type": 2}, "id INT, n INT")
    lake.land("t", "id,n\n1,1\n", "1.csv")
    lake.run()
    state = lake.warehouse / "_sdp/tables"
    backup = shutil.copytree(state, lake.folder / "backup")
    lake.land("t", "id,n\n1,1\n", "2.csv")
    lake.land("t", "id,n\n1,3\n", "3.csv")
    lake.run()
    shutil.rmtree(state)
    backup.rename(state)

    assert "is newer than its checkpoints" in lake.attempt()["b.t"].error
    assert lake.rows("b.t") == [(1, 1, 1, 3), (1, 3, 3, None)]


def test_files_that_a_commit_lists_again_are_counted_once(tmp_path):
    for version, changes in enumerate((True, False)):
        action = {"add": {"dataChange": changes, "stats": '{"numRecords": 5}'}}
        write_json(tmp_path / f"_delta_log/{version:020}.json", action)

    assert row_count(tmp_path, 1, None, 0) == 5


def test_a_once_flow_that_a_killed_run_wrote_does_not_run_again(lake):
    backfill = {"name": "old", "once": True, **files("old", **{"cloudFiles.schemaHints": "id INT"})}
    lake.bronze("t", "id INT", bronze_append_flows=[backfill])
    lake.land("old", [{"id": 1}])
    die_after(lake, "write b/t/flow/committed/000000000000.json")
    lake.run()
    lake.land("old", [{"id": 2}])

    assert lake.run()["b.t"].facts.total_rows == 1


def test_a_first_write_that_was_cut_short_takes_up_its_own_files_and_no_others(lake):
    lake.bronze("t", "id BIGINT")
    lake.land("t", [{"id": 1}])
    foreign = lake.write(lake.path("b.t") / "theirs.parquet", "")
    assert "holds files, and no Delta table" in lake.attempt()["b.t"].error
    foreign.unlink()
    with failing("create b/t", OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), written=False):
        assert "No space left on device Free some space" in lake.attempt()["b.t"].error.replace(".", "")
    lake.spark.range(0).write.format("delta").save(str(lake.path("b.t")))

    assert "no record of what it has read" in lake.attempt()["b.t"].error
    shutil.rmtree(lake.path("b.t") / "_delta_log")
    lake.write(lake.path("b.t") / "part-0.snappy.parquet", "PAR1")
    lake.write(lake.path("b.t") / "_delta_log/.00000000000000000000.json.0.tmp", "{")
    assert lake.run()["b.t"].facts.total_rows == 1


def test_a_file_that_vanishes_during_a_run_is_read_when_it_is_back(lake, monkeypatch):
    options = {"t": {"ignoreCorruptFiles": True}, "lenient": {"ignoreMissingFiles": True}}
    for table in options:
        lake.bronze(table, "id INT", options=options[table])
        lake.land(table, [{"id": 1}], "a.json")
    survey = FileReader.survey

    def survey_and_remove(reader):
        found = survey(reader)
        os.unlink(f"{reader._listing.root}/a.json")
        return found

    with monkeypatch.context() as patch:
        patch.setattr(FileReader, "survey", survey_and_remove)
        results = lake.attempt()

    assert "a.json was listed, and is gone. Run again" in results["b.t"].error
    assert "missing file a.json was left out" in notes(results["b.lenient"])
    lake.land("t", [{"id": 1}], "a.json")
    assert lake.run("b.t")["b.t"].facts.total_rows == 1


def test_a_warehouse_that_has_lost_a_part_stops_with_the_way_out(lake):
    lake.bronze("t", "id INT")
    lake.silver("stream", "b.t")
    lake.silver("snapshot", "b.t", silver_apply_changes_from_snapshot=SCD1)
    lake.land("t", [{"id": 1}])
    lake.run()
    backup = shutil.copytree(lake.warehouse, lake.folder / "backup")
    lake.land("t", [{"id": 2}])
    lake.run("b.t,s.stream")
    lake.land("t", [{"id": 3}])
    lake.run("b.t")
    lake.land("t", [{"id": 4}])
    file_log, stream, snapshots = (checkpoint(lake, table) for table in ("b/t", "s/stream", "s/snapshot"))
    losses = [
        ("b.t", file_log / "committed", "a record of 0 of the 3 batches"),
        ("b.t", file_log / "committed/000000000001.json", "lacks batch 1"),
        ("b.t", lake.path("b.t"), "is older than its checkpoints", "from the backup"),
        ("b.t", lake.warehouse / "_sdp/tables/b/t", "is newer than its checkpoints", "from the backup"),
        ("s.stream", stream, "is gone"),
        ("s.stream", stream / "stream", "a record of 0 of the 2 batches"),
        ("s.stream", stream / "stream/offsets/1", "a record of 1 of the 2 batches"),
        ("s.stream", stream / "stream/metadata", "is damaged"),
        ("s.stream", stream / "stream/offsets/0", "is damaged"),
        ("s.stream", lake.path("s.stream"), "is no longer at"),
        ("s.snapshot", snapshots, "is gone"),
        ("s.snapshot", snapshots / "snapshots.json", "a record of 0 of the 1 batches"),
        ("s.snapshot", lake.path("s.snapshot"), "is no longer at"),
    ]

    for table, path, cause, *older in losses:
        aside = path.rename(lake.folder / "aside")
        if older:
            shutil.copytree(backup / path.relative_to(lake.warehouse), path)
        error = lake.attempt(table)[table].error
        assert cause in error, error
        assert "full refresh" in error, error
        shutil.rmtree(path, ignore_errors=True)
        aside.rename(path)

    offsets = stream / "stream/offsets/1"
    whole = offsets.read_bytes()
    offsets.write_bytes(whole[:9])
    assert "is damaged" in lake.attempt("s.stream")["s.stream"].error
    offsets.write_bytes(whole)
    # Without its commits, a stream only repeats its last batch.
    shutil.rmtree(stream / "stream/commits")
    lake.run("b.t,s.stream")
    assert lake.rows("s.stream", "id") == [1, 2, 3, 4]


@pytest.mark.parametrize("content", ["", '{"generation": "ab', "[]", "null", '{"colour": 1}', '{"outputs": 7}'])
@pytest.mark.parametrize("name", ["format.json", "tables/b/t/state.json", "tables/b/t/refresh.json"])
def test_a_damaged_state_file_is_named(project, name, content):
    project.bronze("t", "id INT")
    file = project.write(f".sdp/warehouse/_sdp/{name}", content)

    error = project.attempt()["b.t"].error

    assert f"{file} is damaged" in error
    assert "Restore it" in error


def test_a_full_disk_keeps_the_old_file_and_leaves_no_other(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_json(tmp_path / "state.json", 1)
    monkeypatch.setattr(os, "fsync", full)

    with pytest.raises(EngineError, match=r"state\.json cannot be written: No space left on device\. Free some space"):
        write_json(tmp_path / "state.json", 2)

    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("state.json", "1")]


def test_a_full_refresh_is_recorded_for_dependants_first(project):
    project.bronze("t", "id INT")
    for table, source in {"a": "b.t", "z": "s.a", "m": "s.z"}.items():
        project.silver(table, source)
    registry, labels = project.registry(), []

    with watched(labels.append):
        SparkBackend(registry).request_full_refresh(registry.tables, "run")

    assert labels[1:] == [f"write {table}/refresh.json" for table in ("s/m", "s/z", "s/a", "b/t")]
