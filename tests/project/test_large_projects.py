"""What is done another way for speed gives the same results."""

import gc
import glob
import json
import queue
import shutil

import dagster as dg
import pytest

from benchmarks.offline import definitions as offline_definitions
from benchmarks.offline.project import write_project
from sdp_dagster import ProjectError, build_definitions
from sdp_dagster.assets import event_log
from sdp_dagster.cli import output
from sdp_dagster.project.documents import patterns
from tests.sandbox import ROOT


def test_a_long_table_has_the_layout_of_a_short_one(project, monkeypatch):
    project.bronze("t", rules={"expect": {"a": "id > 0"}})
    project.silver("a_longer_name", "b.t")
    by_rich = project.invoke("validate")

    monkeypatch.setattr(output, "_LONG", 0)

    assert project.invoke("validate") == by_rich


@pytest.mark.parametrize("pattern", ["*.yml", "**", "**/*.yml", "a/**/?.yml", "a/../[xy].yml", ".h/*", "*/*/*", "no/*"])
def test_patterns_match_what_glob_matches(project, pattern):
    for name in ("x.yml", "a/y.yml", "a/b/z.yml", ".h/x.yml", "a/.x.yml"):
        project.write(name, "")

    for written in (pattern, f"{project.folder}/{pattern}"):
        expected = glob.glob(written, root_dir=project.folder, recursive=True)
        found = patterns.matches(project.folder, written)
        assert [n for n in found if n.endswith("yml")] == sorted(n for n in expected if n.endswith("yml"))


def test_loading_leaves_the_collector_as_it_was(tmp_path):
    before = gc.get_threshold()

    build_definitions(write_project(tmp_path / "good", 1))
    with pytest.raises(ProjectError):
        build_definitions(tmp_path / "missing")

    assert gc.get_threshold() == before


def test_the_benchmark_gives_plain_dagster_what_ours_has(tmp_path):
    ours = build_definitions(write_project(tmp_path, 4, per_group=2)).get_repository_def()
    written = json.dumps(offline_definitions.details_of(ours))
    plain = offline_definitions.plain(json.loads(written)).get_repository_def()

    one, other = map(offline_definitions.snapshot_of, (ours, plain))

    assert one.asset_nodes == other.asset_nodes
    assert one.asset_check_nodes == other.asset_check_nodes


def test_the_event_log_is_for_the_pinned_dagster():
    assert f"dagster=={event_log.TESTED_DAGSTER}" in (ROOT / "constraints.txt").read_text().split()


@pytest.mark.parametrize("is_tested", [True, False])
def test_dagster_reads_our_event_log_as_its_own(tmp_path, monkeypatch, is_tested):
    @dg.asset(check_specs=[dg.AssetCheckSpec("c", asset="a")])
    def a():
        return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])

    monkeypatch.setattr(event_log, "TESTED_DAGSTER", dg.__version__ if is_tested else "0.1")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    shutil.copy(ROOT / "sdp_dagster/cli/dagster.yaml", tmp_path)
    with dg.DagsterInstance.get() as ours:
        assert isinstance(ours.event_log_storage, event_log.EventLog) == is_tested
        run = dg.materialize([a], instance=ours)

        (tmp_path / "dagster.yaml").write_text("telemetry: {enabled: false}")
        with dg.DagsterInstance.get() as plain:
            assert plain.all_logs(run.run_id) == ours.all_logs(run.run_id)
            assert plain.get_latest_materialization_event(a.key).run_id == run.run_id

            # As the UI follows a run.
            seen = queue.Queue()
            cursor = plain.get_records_for_run(run.run_id).cursor
            plain.watch_event_logs(run.run_id, cursor, lambda event, _: seen.put(event.message))
            ours.report_engine_event("Late.", run.dagster_run)
            assert seen.get(timeout=60) == "Late."
