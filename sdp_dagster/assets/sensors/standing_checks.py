"""The sensor that repeats the check results of tables that a run never reached."""

from datetime import UTC, datetime, timedelta

import dagster as dg

from sdp_dagster.assets.checks.results import CheckResults
from sdp_dagster.assets.loaded import LoadedProject
from sdp_dagster.assets.runs.planned import Planned

_ENDED_BADLY = [dg.DagsterRunStatus.CANCELED, dg.DagsterRunStatus.FAILURE]
_UNFINISHED = [s for s in dg.DagsterRunStatus if s not in (*_ENDED_BADLY, dg.DagsterRunStatus.SUCCESS)]


def standing_sensor(loaded: LoadedProject) -> dg.SensorDefinition:
    """Dagster hides a check's last result when it creates a run. No step puts it back if none starts."""

    @dg.sensor(
        name=f"{loaded.prefix}standing_checks",
        description="Repeats the last check results of the tables that a cancelled or failed run never reached.",
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        instance, tables = context.instance, loaded.registry.tables
        since = datetime.now(UTC) - timedelta(days=1)
        since = max(since, datetime.fromisoformat(context.cursor)) if context.cursor else since
        ended = instance.get_run_records(dg.RunsFilter(statuses=_ENDED_BADLY, updated_after=since))
        if not ended:
            return dg.SensorResult(skip_reason="No run has been cancelled or has failed.")
        checks, plans = CheckResults(context, loaded, loaded.backend()), Planned(instance, loaded)

        def tables_of(run: dg.DagsterRun) -> set[str]:
            keys = {check.asset_key for check in run.asset_check_selection or ()}
            keys |= plans.of(run, keep=run.is_finished) if plans.is_ours(run) else set()
            return {loaded.graph.names[key] for key in keys if key in loaded.graph.names}

        going = instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED))
        busy, builders = {r.storage_id: tables_of(r.dagster_run) for r in going}, _builders(instance, loaded)
        due, waits = dict[str, set[str]](), False
        for record in ended:
            run, place = record.dagster_run, record.storage_id
            # A later run gives results itself. Those of an earlier one stay hidden, so they are repeated after it.
            later = {name for other, names in busy.items() if other > place for name in names}
            earlier = {tables[name].group for other, names in busy.items() if other < place for name in names}
            names = {name for name in tables_of(run) - later if builders.get(name) != run.run_id}
            groups = {tables[name].group for name in names}.difference(checks.settled(run.run_id) if names else ())
            due[run.run_id], waits = groups - earlier, waits or bool(groups & earlier)
            checks.implied |= {name for name in names if tables[name].group in due[run.run_id]}
        events = [event for name in sorted(checks.implied) for event in checks.standing(tables[name])]
        for run_id, groups in due.items():
            if waits and groups:
                checks.settle(run_id, groups)
        return dg.SensorResult(
            asset_events=[event for event in events if isinstance(event, dg.AssetCheckEvaluation)],
            skip_reason=f"Repeated the check results of {len(checks.implied)} tables.",
            cursor=context.cursor if waits else max(record.update_timestamp for record in ended).isoformat(),
        )

    return sensor


def _builders(instance: dg.DagsterInstance, loaded: LoadedProject) -> dict[str, str]:
    """By table, the run that built it last."""
    names = loaded.graph.names
    entries = (record.asset_entry for record in instance.get_asset_records(list(names)))
    return {names[e.asset_key]: e.last_materialization.run_id for e in entries if e.last_materialization}
