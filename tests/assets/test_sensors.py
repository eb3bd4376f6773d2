"""The sensors, tick by tick. Runs go to the stand-in workspace, which needs no JVM."""

import os

import dagster as dg
import pytest

from sdp_dagster import ProjectError, build_definitions, load_registry
from tests.assets.test_runs import LAUNCHED

RULES = {"expect": {"r": "id > 0"}}


class Sensor:
    """Does what the daemon and the code server do."""

    def __init__(self, project, instance, name="onboarding_changes"):
        self._project, self._instance, self._name, self._cursor = project, instance, name, None
        self.events = []
        self.reload()

    def reload(self):
        self._definitions = build_definitions(self._project.save())
        self.definition = self._definitions.resolve_sensor_def(self._name)

    def tick(self, keep_cursor=True):
        """The tables that it requests."""
        context = dg.build_sensor_context(self._instance, self._cursor, definitions=self._definitions)
        tick = self.definition.evaluate_tick(context)
        self._cursor = tick.cursor if keep_cursor else self._cursor
        self.message, self.events = tick.skip_message, [*self.events, *tick.asset_events]
        if not tick.run_requests:
            return None
        (self.request,) = tick.run_requests
        return sorted(".".join(key.path) for key in self.request.asset_selection)

    def settle(self):
        """Two ticks see the edit, the location reloads, and the next tick acts."""
        self._project.save()
        assert [self.tick(), self.tick()] == [None, None]
        self.reload()
        return self.tick()

    @property
    def checks(self):
        return [(".".join(e.asset_key.path), e.passed) for e in self.events if isinstance(e, dg.AssetCheckEvaluation)]

    @property
    def tags(self):
        return {**self.request.tags, "dagster/run_key": self.request.run_key}

    def launch(self):
        """Like every run, it loads the files anew."""
        job = build_definitions(self._project.save()).resolve_implicit_global_asset_job_def()
        assets, checks = self.request.asset_selection, self.request.asset_check_keys
        job = job.get_subset(asset_selection=set(assets), asset_check_selection=set(checks))
        return job.execute_in_process(instance=self._instance, tags=self.tags, raise_on_error=False)

    def pretend(self, status):
        run = self._instance.add_run(dg.DagsterRun("job", tags=self.tags, status=status))
        if status == dg.DagsterRunStatus.STARTED:
            self._instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", "job"), run.run_id)
        return run


@pytest.fixture
def watched(cloud, instance):
    cloud.bronze("t", rules=RULES)
    cloud.silver("t", "b.t")
    cloud.bronze("other")
    cloud.run()
    sensor = Sensor(cloud, instance)
    assert [sensor.tick(), sensor.tick(), sensor.message] == [None, None, "No table has changed."]
    return sensor


def test_it_starts_running_on_spark_and_stopped_on_databricks(project, instance, watched):
    project.bronze("t")
    project.write("sdp.yml", {"sensors": {"onboarding_seconds": 7}})

    local = Sensor(project, instance).definition

    assert (local.default_status.value, local.minimum_interval_seconds) == ("RUNNING", 7)
    assert watched.definition.default_status.value == "STOPPED"


def test_one_run_for_added_and_forward_tables_and_their_dependants(cloud, watched):
    cloud.write("t.bronze.rules.json", {"expect": {"r": "id > 1"}})
    cloud.bronze("new")
    cloud.flows[2]["bronze_table_comment"] = "New."

    assert watched.settle() == ["b.new", "b.t", "s.t"]
    assert watched.launch().success
    watched.reload()
    assert [watched.tick(), watched.message] == [None, "No table has changed."]

    cloud.write("t.bronze.rules.json", {"expect": {"r": "ID>1"}})
    assert [watched.settle(), watched.message] == [None, "The edits need no run."]


def test_a_revert_waits_for_deploy_and_then_runs(cloud, watched):
    cloud.write("t.bronze.rules.json", {"expect_or_drop": {"r": "false"}})
    watched.settle()
    watched.launch()
    cloud.write("t.bronze.rules.json", RULES)

    assert watched.settle() is None
    assert watched.message.endswith("Run `sdp-dagster deploy`.")
    cloud.deploy()
    assert watched.tick() == ["b.t", "s.t"]


def test_files_that_keep_changing_or_are_not_loaded_start_nothing(cloud, watched):
    for name in ("a", "b"):
        cloud.bronze(name)
        cloud.save()
        assert [watched.tick(), watched.message] == [None, "Waiting for the next tick to see the same files."]

    # An immutable image stays like this until the next deployment.
    assert [watched.tick(), watched.tick()] == [None, None]
    assert "when the code location is next loaded" in watched.message
    watched.reload()
    assert watched.tick() == ["b.a", "b.b"]


def test_a_full_refresh_is_reported_and_never_started(cloud, watched):
    cloud.flows[0]["bronze_partition_columns"] = "id"
    cloud.write("t.select.json", [{"target_table": "t", "select_exp": ["id"]}])

    assert [watched.settle(), watched.tick()] == [None, None]
    assert "b.t needs a full refresh" in watched.message
    assert watched.message.endswith("--select b.t,s.t --full-refresh")
    assert [event.asset_key.path for event in watched.events] == [["b", "t"]] * 2
    assert watched.checks == [("b.t", False)]

    # The edit below it has only waited.
    del cloud.flows[0]["bronze_partition_columns"]
    assert watched.settle() == ["s.t"]
    assert watched.checks == [("b.t", False), ("b.t", True)]


def test_a_run_that_finds_other_specs_writes_nothing_and_is_requested_again(cloud, watched):
    cloud.bronze("a")
    assert watched.settle() == ["b.a"]
    first_key = watched.request.run_key
    cloud.bronze("b")
    cloud.workspace.requests.clear()

    assert not watched.launch().success
    assert cloud.workspace.writes == []
    assert watched.settle() == ["b.a", "b.b"]
    assert watched.request.run_key != first_key
    assert watched.launch().success
    assert watched.tick() is None


def test_a_run_whose_rule_has_been_removed_meanwhile_is_stale_like_any_other(cloud, watched, instance):
    cloud.write("t.bronze.rules.json", {"expect": {"r": "id > 1", "brief": "true"}})
    assert watched.settle() == ["b.t", "s.t"]
    cloud.write("t.bronze.rules.json", {"expect": {"r": "id > 1"}})

    stale = watched.launch()

    assert "files have changed" in stale.get_step_failure_events()[0].step_failure_data.error.message
    assert watched.settle() == ["b.t", "s.t"]
    assert watched.launch().success


def test_an_edit_with_a_new_ignored_key_or_a_loose_end_starts_nothing(cloud, watched):
    cloud.write("t.bronze.rules.json", {"expcet": RULES["expect"]})
    assert watched.settle() is None
    assert 'Rename it to "expect"' in watched.message

    cloud.write("t.bronze.rules.json", RULES)
    cloud.silver("more", "b.nothing")
    assert watched.settle() is None
    assert "b.nothing, which no row defines" in watched.message

    cloud.flows[-1]["bronze_table"] = "other"
    assert watched.settle() == ["s.more"]


def test_restarts_and_edits_during_a_run_neither_lose_nor_double_one(cloud, watched, instance):
    cloud.bronze("a")
    watched.reload()
    watched.tick()
    # The daemon dies between launching the run and saving the cursor. Dagster drops a repeated key.
    keys = [watched.tick(keep_cursor) and watched.request.run_key for keep_cursor in (False, True)]
    assert keys[0] == keys[1] is not None
    run = watched.pretend(dg.DagsterRunStatus.STARTED)
    instance.add_run_tags(run.run_id, {"sdp/specs_check": "matched"})

    cloud.bronze("b")
    assert [watched.settle(), watched.message] == [None, f"Waiting for the run {run.run_id}."]
    instance.report_run_failed(run)
    assert watched.tick() == ["b.b"]

    # A run that cannot even start is tried three times.
    requests = [watched.pretend(dg.DagsterRunStatus.FAILURE) and watched.tick() for _ in range(3)]
    assert requests == [["b.b"], ["b.b"], None]


def test_a_new_table_brings_its_unbuilt_source(project, instance):
    project.bronze("t")
    project.silver("sibling", "b.t")
    sensor = Sensor(project, instance)
    assert [sensor.tick(), sensor.tick()] == [None, None]

    project.silver("new", "b.t")

    assert sensor.settle() == ["b.t", "s.new"]


def test_a_broken_file_shows_its_diagnostics_and_keeps_the_last_good_graph_by_a_setting(cloud, watched):
    cloud.write("t.bronze.rules.json", "{")
    with pytest.raises(ProjectError):
        watched.reload()
    cloud.write("t.bronze.rules.json", RULES)
    cloud.settings["keep_last_good"] = True
    watched.settle()

    cloud.write("t.bronze.rules.json", "{")
    cloud.flows[0]["bronze_tabel_comment"] = "typo"
    cloud.save()
    watched.tick()
    for _ in range(2):
        assert watched.tick() is None
        assert "t.bronze.rules.json:1: error[syntax]" in watched.message
        watched.reload()
    assert watched.checks == [("b.t", False)]
    assert all(text in watched.events[0].description for text in ("error[syntax]", "bronze_tabel_comment"))
    del cloud.flows[0]["bronze_tabel_comment"]
    cloud.write("sdp.yml", "targets: [")
    assert [rule.name for rule in load_registry(cloud.folder).tables["b.t"].checks] == ["r"]
    for command in ("validate", "materialize", "plan", "deploy"):
        cloud.command(command, status=1)

    cloud.write("t.bronze.rules.json", {"expect": {"mended": "true"}})
    assert watched.settle() == ["b.t", "s.t"]
    assert watched.checks == [("b.t", False), ("b.t", True)]


def test_new_local_files_run_their_tables_and_dependants(project, instance):
    project.bronze("t", options={"pathGlobFilter": "*.json"})
    project.silver("t", "b.t")
    project.bronze("other")
    project.bronze("far", details={"source_path_dev": "hdfs://127.0.0.1/x"})
    sensor = Sensor(project, instance, "new_files")
    project.land("t", [{"id": 1}], "ignored.txt")
    assert sensor.tick() is None
    assert "b.far: Its source is not watched" in sensor.message

    project.land("t", [{"id": 1}], "1.json")
    assert sensor.tick() == ["b.t", "s.t"]
    run = sensor.pretend(dg.DagsterRunStatus.STARTED)
    project.land("other", [{"id": 1}])
    assert sensor.tick() is None

    instance.report_run_failed(run)
    assert [sensor.tick(), sensor.tick()] == [["b.other"], None]

    sensor.pretend(dg.DagsterRunStatus.CANCELED)
    assert sensor.tick() == ["b.other"]
    # It failed before it started, as after an edit that removed one of its tables.
    sensor.pretend(dg.DagsterRunStatus.FAILURE)
    assert sensor.tick() == ["b.other"]
    sensor.pretend(dg.DagsterRunStatus.FAILURE)
    assert [sensor.tick(), "failed. Its files are tried again" in sensor.message] == [None, True]


def test_new_files_in_a_volume_run_their_tables(cloud, instance):
    def land(name, second):
        cloud.workspace.put_file(f"/Volumes/main/landing/{name}", "{}")
        os.utime(cloud.workspace.file(f"/Volumes/main/landing/{name}"), (second, second))

    cloud.bronze("t")
    cloud.bronze("other")
    for number, name in enumerate(["t/a", "t/b", "other/a"]):
        land(name, number)
    sensor = Sensor(cloud, instance, "new_files")
    assert [sensor.tick(), sensor.tick()] == [["b.other", "b.t"], None]

    land("t/day=1/c", 10)
    land("other/_checkpoint/x", 10)
    assert sensor.tick() == ["b.t"]
    cloud.workspace.file("/Volumes/main/landing/t/day=1/c").unlink()
    assert sensor.tick() is None


def test_a_run_that_ends_before_its_steps_start_leaves_the_check_results_standing(cloud, instance):
    def repeated():
        sensor.events = []
        sensor.tick()
        return {(".".join(e.asset_key.path), e.check_name): e for e in sensor.events}

    def queue(job):
        return instance.create_run_for_job(job, tags=LAUNCHED)

    def cancel_in_the_queue(job):
        instance.report_run_canceled(queue(job))

    @dg.asset(key=["main", "raw", "t"])
    def theirs():
        raise ValueError

    cloud.bronze("t", rules=RULES)
    cloud.sql("CREATE MATERIALIZED VIEW v (CONSTRAINT c EXPECT (id > 0)) AS SELECT * FROM main.raw.t", group="views")
    cloud.workspace.owners["main.raw.t"] = "theirs"
    cloud.script.batches |= {"main.b.t": [{"rows": 2, "failed": {"r": 1}}], "main.x.v": [{"rows": 1}]}
    sensor, ours = Sensor(cloud, instance, "standing_checks"), build_definitions(cloud.save())
    first = ours.resolve_implicit_global_asset_job_def().execute_in_process(instance=instance)
    known = {c.check_name: c for c in first.get_asset_check_evaluations()}
    assert repeated() == {}

    cancel_in_the_queue(ours.resolve_job_def("group_g"))
    again = repeated()
    assert set(again) == {("b.t", "r"), ("b.t", "runs_as_written")}
    assert (again["b.t", "r"].passed, again["b.t", "r"].metadata) == (False, known["r"].metadata)
    assert repeated() == {}

    namesake = dg.GraphDefinition("group_g").to_job(tags={"dagster/code_location": "other"})
    instance.report_run_canceled(instance.create_run_for_job(namesake, tags=namesake.tags))
    assert repeated() == {}

    # The results of a run that was ahead in the queue would stay hidden. One behind it gives its own.
    ahead = queue(ours.resolve_job_def("group_g"))
    cancel_in_the_queue(ours.resolve_implicit_global_asset_job_def())
    assert ({name for name, _ in repeated()}, repeated()) == ({"x.v"}, {})
    ours.resolve_job_def("group_g").execute_in_process(instance=instance)
    instance.delete_run(ahead.run_id)
    assert ({name for name, _ in repeated()}, repeated()) == ({"b.t"}, {})
    cancel_in_the_queue(ours.resolve_job_def("group_g"))
    behind = queue(ours.resolve_job_def("group_g"))
    assert repeated() == {}
    instance.delete_run(behind.run_id)

    both = dg.Definitions.merge(ours, dg.Definitions([theirs])).resolve_implicit_global_asset_job_def()
    assert not both.execute_in_process(instance=instance, raise_on_error=False).success
    assert set(repeated()) == {("x.v", "c"), ("x.v", "runs_as_written")}

    # A step that fails gives its own results.
    cloud.flows[0]["bronze_partition_columns"] = "id"
    refused = build_definitions(cloud.save()).resolve_job_def("group_g")
    assert not refused.execute_in_process(instance=instance, raise_on_error=False).success
    assert repeated() == {}
