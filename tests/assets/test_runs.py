"""What a run records in Dagster."""

import os

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from sdp_dagster import build_definitions, load_registry
from sdp_dagster.assets.runs.planned import Planned
from sdp_dagster.backends.databricks.backend import DatabricksBackend
from sdp_runtime.spec import code_version, spec_hash
from tests.assets.test_definitions import Renaming, key

RULES = {
    "expect": {"small": "id < 5"},
    "expect_or_drop": {"positive": "id > 0"},
    "expect_or_fail": {"has_id": "id IS NOT NULL"},
    "expect_or_quarantine": {"negative": "id < 0"},
}
# As on a run from the web server or the daemon.
LAUNCHED = {"dagster/code_location": "ours"}


def execute(lake, assets=None, checks=None, translator=None, **keywords):
    job = build_definitions(lake.save(), translator=translator).resolve_implicit_global_asset_job_def()
    if assets is not None:
        job = job.get_subset(asset_selection={key(name) for name in assets}, asset_check_selection=checks)
    return job.execute_in_process(raise_on_error=False, **keywords)


def materializations(run):
    found = (event.step_materialization_data.materialization for event in run.get_asset_materialization_events())
    return {".".join(m.asset_key.path): m for m in found}


def values(metadata, *names):
    return [metadata[name].value for name in names]


def checks(run):
    return {c.check_name: c for c in run.get_asset_check_evaluations() if c.check_name != "runs_as_written"}


def last_check(instance, table, name):
    return instance.get_latest_asset_check_evaluation_record(dg.AssetCheckKey(key(table), name))


def test_a_run_records_counts_schema_versions_and_checks(lake):
    lake.bronze("t", "id INT", rules=RULES)
    lake.land("t", [{"id": 1}, {"id": 7}, {"id": -1}])

    with dg.DagsterInstance.ephemeral() as instance:
        first = execute(lake, instance=instance)
        idle = execute(lake, instance=instance)
        only_checks = execute(lake, [], {dg.AssetCheckKey(key("b.t"), "small")}, instance=instance)

    made, spec = materializations(first)["b.t"], load_registry(lake.folder).tables["b.t"]
    counts = values(made.metadata, "rows_read", "rows_written", "rows_dropped", "rows_quarantined", "dagster/row_count")
    assert counts == [3, 2, 1, 1, 2]
    assert values(made.metadata, "delta_version", "spec_hash") == [0, spec_hash(spec)]
    assert [(c.name, c.type) for c in made.metadata["dagster/column_schema"].value.columns] == [("id", "int")]
    assert made.tags["dagster/code_version"] == code_version(spec)
    assert {name: (c.passed, c.severity.value) for name, c in checks(first).items()} == {
        "small": (False, "WARN"),
        "positive": (False, "WARN"),
        "has_id": (True, "ERROR"),
        "negative": (False, "WARN"),
        "clean_files": (True, "WARN"),
    }
    small = checks(first)["small"]
    assert values(small.metadata, "rule", "passed_rows", "failed_rows") == ["id < 5", 2, 1]
    assert small.target_materialization_data is not None

    again = materializations(idle)["b.t"]
    assert values(again.metadata, "status", "rows_written") == ["unchanged", 0]
    assert again.tags["dagster/data_version"] == made.tags["dagster/data_version"]
    assert checks(idle)["small"].metadata == checks(only_checks)["small"].metadata == small.metadata
    assert (materializations(only_checks), list(checks(only_checks))) == ({}, ["small"])


def test_selecting_a_table_reports_its_partner_and_the_launchpad_can_refresh(lake):
    lake.bronze("t", "id INT", rules=RULES)
    first = lake.land("t", [{"id": -1}])
    run = execute(lake, ["lake.b.t_q"], translator=Renaming())
    assert set(materializations(run)) == {"lake.b.t", "lake.b.t_q"}
    first.write_text('{"id": -2}')

    run = execute(lake, ["b.t"], run_config={"resources": {"sdp": {"config": {"full_refresh": True}}}})

    assert run.success
    assert lake.rows("b.t_q") == [(-2,)]


def test_re_executing_a_full_refresh_refreshes_the_steps_that_it_runs(lake, monkeypatch):
    lake.bronze("t", "id INT")
    lake.bronze("other", "id INT", data_flow_group="other")
    file, other = lake.land("t", [{"id": 1}]), lake.land("other", [{"id": 1}])
    monkeypatch.setenv("SDP_PROJECT", str(lake.save()))
    job = dg.reconstructable(bronze_job)
    config = {"resources": {"sdp": {"config": {"full_refresh": True}}}}

    with dg.instance_for_test() as instance:
        with dg.execute_job(job, instance, run_config=config) as first:
            options = dg.ReexecutionOptions(first.run_id, ["refresh_g"])
        file.write_text('{"id": 2}')
        other.unlink()
        with dg.execute_job(job, instance, run_config=config, reexecution_options=options) as again:
            assert again.success

    lake.run()
    assert (lake.rows("b.t"), lake.rows("b.other")) == ([(2,)], [(1,)])


@pytest.mark.parametrize("job", ["layer_bronze", "__ASSET_JOB"])
def test_a_full_refresh_of_some_of_a_jobs_steps_leaves_the_other_tables_alone(lake, job):
    lake.bronze("t", "id INT")
    lake.bronze("other", "id INT", data_flow_group="other")
    file, other = lake.land("t", [{"id": 1}]), lake.land("other", [{"id": 1}])
    lake.run()
    file.write_text('{"id": 2}')
    other.unlink()
    config = {"resources": {"sdp": {"config": {"full_refresh": True}}}}

    build_definitions(lake.save()).resolve_job_def(job).execute_in_process(config, op_selection=["refresh_g"])

    lake.run()
    assert (lake.rows("b.t"), lake.rows("b.other")) == ([(2,)], [(1,)])


def bronze_job():
    return build_definitions(os.environ["SDP_PROJECT"]).resolve_job_def("layer_bronze")


def test_a_failed_rule_fails_the_run_last_with_table_rule_and_cause(lake):
    lake.bronze("bad", "id INT", rules=RULES)
    lake.bronze("good", "id INT")
    lake.silver("good", "b.good")
    lake.land("bad", [{"id": None}])
    lake.land("good", [{"id": 1}])

    run = execute(lake)
    only_checks = execute(lake, [], {dg.AssetCheckKey(key("b.bad"), "has_id")})

    assert not run.success
    assert set(materializations(run)) == {"b.good", "s.good"}
    assert (checks(run)["has_id"].passed, checks(run)["has_id"].severity.value) == (False, "ERROR")
    (failure,) = run.get_step_failure_events()
    assert "b.bad failed: expect_or_fail: the rule has_id (id IS NOT NULL)" in failure.step_failure_data.error.message
    assert not checks(only_checks)["has_id"].passed


def test_an_unknown_count_is_no_pass_and_holds_up_no_other_group(lake):
    lake.bronze("t", "id INT")
    lake.silver("far", "b.t", data_flow_group="other")
    lake.silver("back", "s.far", rules={"expect": {"any": "true"}})
    lake.land("t", [{"id": 1}])
    lake.run("b.t")
    lake.flows[0]["bronze_data_quality_expectations_json_dev"] = "new.json"
    lake.write("new.json", {"expect_or_fail": {"new_rule": "id > 0"}})

    run = execute(lake)

    assert run.success
    assert list(checks(run)) == ["clean_files", "any"]
    # The groups g -> other -> g form a circle, which Dagster breaks by splitting a step.
    assert list(materializations(run)) == ["b.t", "s.far", "s.back"]
    assert lake.rows("s.back") == [(1,)]


def test_only_the_tables_that_read_a_failed_one_are_skipped_in_any_group(cloud, instance):
    cloud.bronze("good")
    cloud.bronze("bad", rules={"expect_or_fail": {"never": "false"}})
    cloud.silver("good", "b.good", rules={"expect": {"r": "true"}}, data_flow_group="second")
    cloud.silver("bad", "b.bad", data_flow_group="second")
    cloud.bronze("apart", data_flow_group="zone")
    cloud.sql("CREATE MATERIALIZED VIEW both AS SELECT * FROM s.good, b.apart;", group="third")
    cloud.run()
    cloud.flows[1]["bronze_partition_columns"] = "id"

    run, results = execute(cloud, instance=instance), cloud.attempt()

    assert not run.success
    assert sorted(materializations(run)) == ["b.apart", "b.good", "s.good", "x.both"]
    assert len(run.get_asset_materialization_events()) == 4
    assert (results["s.bad"].status, results["s.bad"].error) == ("skipped", "b.bad did not finish.")
    assert [name for name, result in results.items() if not result.ok] == ["b.bad", "s.bad"]


@pytest.mark.parametrize(
    ("first", "second"), [("layer_silver", "group_second"), ("__ASSET_JOB", "group_second"), ("mine", "mine")]
)
def test_a_run_behind_it_in_the_queue_takes_no_table_from_one_that_fails(cloud, instance, monkeypatch, first, second):
    def queue_another(*arguments):
        instance.create_run_for_job(jobs[second], tags=LAUNCHED)
        return plan(*arguments)

    cloud.bronze("t")
    cloud.silver("good", "b.t")
    cloud.silver("bad", "b.t")
    for name in ("good", "bad"):
        cloud.silver(f"below_{name}", f"s.{name}", data_flow_group="second")
    cloud.run()
    cloud.flows[2]["silver_partition_columns"] = "id"
    mine = dg.Definitions(jobs=[dg.define_asset_job("mine", executor_def=dg.in_process_executor)])
    definitions, plan = dg.Definitions.merge(build_definitions(cloud.save()), mine), Planned.__init__
    jobs = {name: definitions.resolve_job_def(name) for name in (first, second)}
    monkeypatch.setattr(Planned, "__init__", queue_another)

    run = jobs[first].execute_in_process(instance=instance, raise_on_error=False, tags=LAUNCHED)

    assert sorted(materializations(run).keys() - {"b.t"}) == ["s.below_good", "s.good"]
    graph = definitions.get_repository_def().asset_graph
    statuses = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
    assert statuses.get_stale_causes(key("s.below_good")) == []


def test_a_full_refresh_of_several_groups_outlasts_a_run_that_is_queued_meanwhile(cloud, instance, monkeypatch):
    def queue_first(*arguments):
        instance.create_run_for_job(later)
        return run(*arguments)

    cloud.bronze("t")
    cloud.silver("t", "b.t", data_flow_group="second")
    cloud.silver("u", "s.t", data_flow_group="third")
    run, later = DatabricksBackend.run, build_definitions(cloud.save()).resolve_job_def("group_third")
    monkeypatch.setattr(DatabricksBackend, "run", queue_first)

    done = execute(cloud, instance=instance, run_config={"resources": {"sdp": {"config": {"full_refresh": True}}}})

    assert (done.success, list(materializations(done))) == (True, ["b.t", "s.t", "s.u"])


def test_a_table_that_waits_fails_its_check_and_steps_that_never_start_keep_their_results(cloud, instance, monkeypatch):
    def standing(run):
        record = last_check(instance, "s.t", "r")
        return run.success, record.run_id == run.run_id, record.evaluation.metadata["counted_at"]

    def cancel(*_):
        raise dg.DagsterExecutionInterruptedError

    cloud.bronze("t")
    cloud.silver("t", "b.t", rules={"expect": {"r": "true"}}, data_flow_group="second")
    cloud.script.batches["main.s.t"] = [{"rows": 1}]
    *_, counted_at = standing(execute(cloud, instance=instance))
    cloud.flows[0]["bronze_partition_columns"] = "id"

    assert standing(execute(cloud, instance=instance)) == (False, True, counted_at)
    waiting = last_check(instance, "b.t", "runs_as_written").evaluation
    assert (waiting.passed, "the job sdp_full_refresh" in waiting.description) == (False, True)

    with monkeypatch.context() as patch:
        patch.setattr(DatabricksBackend, "run", cancel)
        assert standing(execute(cloud, instance=instance)) == (False, True, counted_at)

    execute(cloud, instance=instance, run_config={"resources": {"sdp": {"config": {"full_refresh": True}}}})
    assert last_check(instance, "b.t", "runs_as_written").evaluation.passed


def test_a_warning_about_files_is_seen_until_clean_ones_come_and_strict_stops_it(lake, instance):
    lake.bronze("t", "id INT, day DATE", "csv", rules={"expect": {"small": "id < 0"}})
    lake.land("t", "1,31.01.2026\n")

    (strict,) = lake.command("materialize", "--strict", status=1)["tables"]
    assert ("`dateFormat: dd.MM.yyyy`" in strict["error"], lake.path("b.t").exists()) == (True, False)

    ending = " ".join(lake.invoke("materialize").rpartition("3 warnings:")[2].split())
    assert ending.startswith("b.t: small: 1 of 1 rows failed")
    assert ending.endswith("`dateFormat: dd.MM.yyyy`.")

    idle = checks(execute(lake))["clean_files"]
    assert (idle.passed, idle.severity.value, "Malformed records: 1" in idle.description) == (False, "WARN", True)
    lake.land("t", "2,2026-01-31\n")
    # As a sensor requests it.
    run = execute(lake, ["b.t"], set(), instance=instance, tags={"sdp/all_checks": "true"})
    record = last_check(instance, "b.t", "clean_files")
    assert (record.run_id, record.evaluation.passed) == (run.run_id, True)


def test_a_failed_check_leads_to_its_rows_and_jobs_repair_them(lake, instance):
    def job(name, **config):
        definition = build_definitions(lake.save()).resolve_job_def(f"sdp_{name}")
        run = definition.execute_in_process(
            {"ops": {f"sdp_{name}_tables": {"config": config}}}, instance, raise_on_error=False
        )
        assert instance.get_run_by_id(run.run_id).tags["sdp/action"] == name
        return run

    lake.settings["targets"] = {"dev": {"preview_rows": 5}}
    lake.bronze("t", "id INT", rules={"expect_or_quarantine": {"big": "id > 1"}}, bronze_quality_engine="lakeflow")
    file = lake.land("t", [{"id": 1}, {"id": 2}])
    run = execute(lake, instance=instance)
    found = checks(run)["big"].metadata
    assert [record.data for record in found["failing_rows"].records] == [{"id": "1"}]
    assert (found["quarantine"].value, found["query"].value[:19]) == (key("b.t_q"), "SELECT * FROM b.t_q")
    assert [record.data for record in materializations(run)["b.t"].metadata["first_rows"].records] == [{"id": "2"}]

    file.unlink()
    refused = execute(lake, run_config={"resources": {"sdp": {"config": {"full_refresh": True, "strict": True}}}})
    assert (refused.success, checks(refused)["big"].passed) == (False, False)
    assert not job("full_refresh", select="b.t").success

    lake.write("t.bronze.rules.json", {"expect_or_quarantine": {"big": "id > 0"}})
    replay = job("replay", select="b.t")
    assert lake.rows("b.t", "id") == [1, 2]
    assert job("rewind", select="b.t", before=replay.run_id, dry_run=False).success
    assert job("vacuum", retain_days=0).success
    assert (lake.rows("b.t", "id"), lake.rows("b.t_q", "id")) == ([2], [1])
    assert job("full_refresh", select="b.t", allow_loss=True).success
    assert lake.rows("b.t") == []
