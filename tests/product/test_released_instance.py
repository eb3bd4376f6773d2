"""The dagster.yaml that the first release wrote still gives a working instance."""

import queue
import shutil

import dagster as dg

from tests.sandbox import ROOT


def test_its_event_log_holds_the_same_events_as_dagsters_default(tmp_path, monkeypatch):
    @dg.asset(check_specs=[dg.AssetCheckSpec("c", asset="a")])
    def a():
        return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=True)])

    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    shutil.copy(ROOT / "tests/product/released/warehouse-1/dagster.yaml", tmp_path)
    with dg.DagsterInstance.get() as ours:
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
