"""The sensor that repeats the check results of tables that a run never reached."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta

import dagster as dg

from sdp_dagster.assets.checks.results import CheckResults
from sdp_dagster.assets.loaded import LoadedProject

_ENDED_BADLY = [dg.DagsterRunStatus.CANCELED, dg.DagsterRunStatus.FAILURE]


def standing_sensor(loaded: LoadedProject) -> dg.SensorDefinition:
    """Dagster hides a check's last result when it creates a run. No step puts it back if none starts."""

    @dg.sensor(
        name=f"{loaded.prefix}standing_checks",
        description="Repeats the last check results of the tables that a cancelled or failed run never reached.",
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        since = datetime.fromisoformat(context.cursor) if context.cursor else datetime.now(UTC) - timedelta(days=1)
        ended = context.instance.get_run_records(dg.RunsFilter(statuses=_ENDED_BADLY, updated_after=since))
        if not ended:
            return dg.SensorResult(skip_reason="No run has been cancelled or has failed.")
        checks, tables = CheckResults(context, loaded, loaded.backend()), loaded.registry.tables
        for run_id, names in _unbuilt(context.instance, loaded, [record.dagster_run for record in ended]).items():
            settled = checks.settled(run_id) if names else ()
            checks.implied |= {name for name in names if tables[name].group not in settled}
        events = (event for name in sorted(checks.implied) for event in checks.standing(tables[name]))
        return dg.SensorResult(
            asset_events=[event for event in events if isinstance(event, dg.AssetCheckEvaluation)],
            skip_reason=f"Repeated the check results of {len(checks.implied)} tables.",
            cursor=max(record.update_timestamp for record in ended).isoformat(),
        )

    return sensor


def _unbuilt(
    instance: dg.DagsterInstance, loaded: LoadedProject, runs: Collection[dg.DagsterRun]
) -> dict[str, set[str]]:
    """By run, the tables that it was the last to be created for, or whose checks it named, and did not build."""
    names = loaded.graph.names
    keys = {run.run_id: {check.asset_key for check in run.asset_check_selection or ()} for run in runs}
    for entry in (record.asset_entry for record in instance.get_asset_records(list(names))):
        if entry.last_run_id in keys:
            keys[entry.last_run_id].add(entry.asset_key)
        if entry.last_materialization and entry.last_materialization.run_id in keys:
            keys[entry.last_materialization.run_id].discard(entry.asset_key)
    return {run_id: {names[key] for key in found if key in names} for run_id, found in keys.items()}
