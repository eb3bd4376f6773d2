"""The pool and the sensors, with a warehouse and sources in a bucket. The tests write Spark's state."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from unittest.mock import Mock

import dagster as dg
import pytest
import yaml
from dagster._daemon.monitoring import concurrency

from sdp_dagster import build_definitions
from sdp_dagster.backends.spark.backend import SparkBackend
from sdp_dagster.backends.spark.sources.files.log import Batch, FileLog
from sdp_dagster.backends.spark.warehouse.state import OutputState, StateStore, TableState
from sdp_dagster.backends.spark.warehouse.stores import Stores
from sdp_dagster.errors import EngineError
from tests.assets.test_sensors import Sensor
from tests.object_store import SECRET
from tests.sandbox import ROOT

SHIPPED = yaml.safe_load((ROOT / "sdp_dagster/cli/dagster.yaml").read_text())
_BLOCKS = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/reference/scaling.md").read_text(), re.DOTALL)
DOCUMENTED = next(settings for settings in map(yaml.safe_load, _BLOCKS) if "concurrency" in settings)
# Capturing a step's output redirects that of the whole process.
NO_CAPTURE = {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"}


@pytest.fixture
def remote(project, bucket):
    project.write("sdp.yml", {"targets": {"dev": {"warehouse": f"{bucket.url}/w"}}})
    for name in ("t", "other"):
        project.bronze(name, details={"source_path_dev": f"{bucket.url}/in/{name}"})
    project.silver("t", "b.t")
    return project


def record_a_run(project):
    """Every table is built, and has read its files."""
    registry = project.registry()
    stores = Stores(registry.project.warehouse, {})
    for table in registry.tables.values():
        store = StateStore(stores.warehouse, table.name)
        state = TableState(outputs={table.name: OutputState(delta_id="id", applied=table)})
        for flow in (flow for flow in table.flows if flow.source.path):
            files = {name: stamp for name, _, *stamp, _ in stores.path(flow.source.path.resolved).walk()}
            FileLog(store.checkpoint(state, flow)[0]).commit(Batch(0, files))
        store.save(state)


@pytest.mark.parametrize(
    ("settings", "order"),
    [(SHIPPED, "in out in out"), (DOCUMENTED, "in out in out"), ({}, "in in out out")],
    ids=["shipped", "documented", "default"],
)
@pytest.mark.heavy
def test_the_pool_keeps_two_runs_apart(remote, monkeypatch, settings, order):
    events, may_end = [], threading.Event()

    def run(*_):
        """Takes no lease, so only the pool can hold a step back. Its failure has to free the slot."""
        events.append("in")
        may_end.wait(30)
        events.append("out")
        raise EngineError("It ends here.")

    def until(condition):
        deadline = time.monotonic() + 30
        while not condition() and time.monotonic() < deadline:
            time.sleep(0.05)

    monkeypatch.setattr(SparkBackend, "run", run)
    definitions = build_definitions(remote.save())
    job, pool = definitions.resolve_job_def("group_g"), next(iter(definitions.assets)).op.pool
    with dg.instance_for_test({**settings, "compute_logs": NO_CAPTURE}) as instance, ThreadPoolExecutor() as threads:
        runs = [threads.submit(job.execute_in_process, instance=instance, raise_on_error=False)]
        until(lambda: events)
        runs.append(threads.submit(job.execute_in_process, instance=instance, raise_on_error=False))
        until(lambda: len(events) == 2 or instance.event_log_storage.get_concurrency_info(pool).pending_step_count)
        may_end.set()

        assert [len(run.result(60).get_step_failure_events()) for run in runs] == [1, 1]
    assert " ".join(events) == order


def test_the_documented_settings_free_the_slot_of_a_killed_run(monkeypatch):
    with dg.instance_for_test(DOCUMENTED) as instance:
        slots, run = instance.event_log_storage, instance.add_run(dg.DagsterRun("job"))
        slots.initialize_concurrency_limit_to_default("pool")
        slots.claim_concurrency_slot("pool", run.run_id, "step")
        instance.report_run_failed(run)
        assert slots.get_concurrency_info("pool").active_slot_count == 1

        monkeypatch.setattr(concurrency, "get_current_datetime", lambda: datetime.now(UTC) + timedelta(seconds=61))
        list(concurrency.execute_concurrency_slots_iteration(Mock(instance=instance), Mock()))

        assert "MONITORING" in instance.get_required_daemon_types()
        assert slots.get_concurrency_info("pool").active_slot_count == 0


def test_the_file_sensor_requests_the_tables_with_unread_objects(remote, bucket, instance):
    bucket.put("in/t/1.json", b"{}")
    record_a_run(remote)
    sensor, before = Sensor(remote, instance, "new_files"), bucket.contents("w/")
    for key, content in {"t/_SUCCESS": b"x", "t/empty.json": b"", "t/day=1/": b"", "t2/1.json": b"{}"}.items():
        bucket.put(f"in/{key}", content)
    assert [sensor.tick(), sensor.message] == [None, "No new files."]

    bucket.put("in/t/day=1/2.json", b"{}")
    assert [sensor.tick(), sensor.tick()] == [["b.t", "s.t"], None]

    bucket.put("in/other/1.json", b"{}")
    with bucket.refusing():
        assert sensor.tick() is None
    assert "InvalidAccessKeyId" in sensor.message
    assert SECRET not in sensor.message
    assert sensor.tick() == ["b.other"]
    assert bucket.contents("w/") == before


def test_the_onboarding_sensor_compares_edits_with_the_specs_in_the_bucket(remote, bucket, instance):
    record_a_run(remote)
    sensor = Sensor(remote, instance)
    assert [sensor.tick(), sensor.tick(), sensor.message] == [None, None, "No table has changed."]

    remote.flows[1]["bronze_partition_columns"] = "id"
    assert sensor.settle() is None
    assert "b.other needs a full refresh" in sensor.message

    remote.silver("new", "b.t")
    with bucket.refusing(), pytest.raises(dg.Failure, match="InvalidAccessKeyId"):
        sensor.settle()
    # The failed tick has lost no edit, and b.t is known to be built.
    assert sensor.tick() == ["s.new"]
