"""The sensor that takes an edit to the files to the right tables."""

import time
import uuid
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

import dagster as dg

from sdp_dagster.assets.graph import AssetGraph
from sdp_dagster.assets.sensors import run_tags
from sdp_dagster.assets.sensors.cursor import StoredCursor
from sdp_dagster.backends import backend_for
from sdp_dagster.changes import ledger
from sdp_dagster.changes.render import some
from sdp_dagster.errors import EngineError
from sdp_dagster.project import last_good
from sdp_dagster.project.diagnostics import Diagnostic
from sdp_dagster.project.registry import Registry, read_project
from sdp_runtime.spec.hashing import digest

if TYPE_CHECKING:
    from dagster_databricks import DatabricksClientResource

# For a run that keeps failing before it starts, or whose worker has other files.
_MAX_ATTEMPTS = 3
_RELOAD_AGAIN_SECONDS = 300


@dataclass
class _State:
    """Stored by Dagster, so a new field needs a default."""

    # Table to the version that needs no more action.
    handled: dict[str, str]
    # With `serial` it makes run keys, which then neither repeat nor change if a tick is lost.
    epoch: str = field(default_factory=lambda: uuid.uuid4().hex[:8])
    serial: int = 0
    # The versions that the run of this serial was requested for, where they differ from `handled`.
    requested: dict[str, str] | None = None
    # How often in a row the same has been requested.
    attempted: str = ""
    attempts: int = 0
    # The files at the tick before, and those for which a reload was last asked, and when.
    seen: str = ""
    reloaded: str = ""
    reloaded_at: float = 0
    reported: str = ""


def onboarding_sensor(
    registry: Registry, graph: AssetGraph, databricks: "DatabricksClientResource | None", prefix: str
) -> dg.SensorDefinition:
    @dg.sensor(
        name=f"{prefix}onboarding_changes",
        description=_errors(registry.broken)
        or "Validates edited onboarding files, reloads them, and runs the added and changed tables.",
        asset_selection=dg.AssetSelection.assets(*graph.keys.values()),
        minimum_interval_seconds=registry.project.settings.sensors.onboarding_seconds,
        default_status=dg.DefaultSensorStatus.STOPPED if registry.lakeflow else dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        # The first tick takes the project as it is, and so starts nothing.
        memory = StoredCursor(context)
        state = _State(**stored) if (stored := memory.load()) else _State(dict(registry.versions))
        try:
            result = _Tick(context, registry, graph, databricks, state).result()
        except EngineError as error:
            raise dg.Failure(str(error)) from None
        return result._replace(cursor=memory.save(asdict(state)))

    return sensor


class _Tick:
    def __init__(
        self,
        context: dg.SensorEvaluationContext,
        registry: Registry,
        graph: AssetGraph,
        databricks: "DatabricksClientResource | None",
        state: _State,
    ) -> None:
        self._context = context
        self._registry = registry
        self._graph = graph
        self._databricks = databricks
        self._state = state

    def result(self) -> dg.SensorResult:
        if reason := self._await_files() or self._await_run():
            return dg.SensorResult(skip_reason=reason)
        state, versions = self._state, self._registry.versions
        if versions == state.handled:
            return dg.SensorResult(skip_reason="No table has changed.")
        backend = backend_for(self._registry, self._databricks)
        decision = ledger.decide(self._registry, state.handled, backend.applied(), backend.applied(ran=True))
        edited = {n: v for n, v in versions.items() if state.handled.get(n) != v and n not in decision.waiting}
        state.handled = {name: version for name, version in state.handled.items() if name in versions}
        events, notice = self._report(decision.held, versions)
        if not decision.run:
            state.handled |= edited
            return dg.SensorResult(skip_reason=notice or "The edits need no run.", asset_events=events)
        state.attempts = state.attempts + 1 if state.attempted == digest(edited) else 1
        state.requested, state.attempted = edited, digest(edited)
        request = dg.RunRequest(
            run_key=self._run_key,
            asset_selection=[self._graph.keys[name] for name in decision.run],
            tags={run_tags.SPECS: run_tags.specs_digest(self._registry)},
        )
        self._context.log.info(f"Requesting {some(decision.run)}.")
        return dg.SensorResult([request], asset_events=events)

    @property
    def _run_key(self) -> str:
        return f"{self._state.epoch}-{self._state.serial}"

    def _await_files(self) -> str | None:
        """Until the files have stood still for two ticks, are valid, and are the ones that are loaded."""
        project, state = self._registry.project, self._state
        loaded = self._registry.broken_files or project.view
        disk = None if loaded.is_current() else read_project(project.path, project.overrides)
        before, state.seen = state.seen, (disk.project.view if disk else loaded).stamp
        if before != state.seen:
            # A file that is half saved often parses.
            return "Waiting for the next tick to see the same files."
        # Not as a failed tick, which would bury them between two stack traces every few seconds.
        errors = _errors(disk.diagnostics if disk else self._registry.broken)
        if disk is None:
            state.reloaded = ""
            return errors or None
        # With its last good files the location survives a reload, which puts the errors on its pages.
        survives = not errors or (last_good.is_wanted(project) and last_good.recall(project))
        if survives and (state.reloaded != state.seen or time.time() > state.reloaded_at + _RELOAD_AGAIN_SECONDS):
            state.reloaded, state.reloaded_at = state.seen, time.time()
            if _reload(self._context) and not errors:
                return "The files have changed and are valid. Reloading the code location."
        return errors or "The files have changed and are valid. They take effect when the code location is next loaded."

    def _await_run(self) -> str | None:
        """One run at a time, so that edits which come meanwhile make one more."""
        state = self._state
        if state.requested is None:
            return None
        run = next(iter(self._context.instance.get_runs(dg.RunsFilter(tags={"dagster/run_key": self._run_key}))), None)
        if run and not run.is_finished:
            return f"Waiting for the run {run.run_id}."
        checked = run.tags.get(run_tags.CHECKED) if run else None
        if checked == "matched" or (run and run.status == dg.DagsterRunStatus.CANCELED):
            state.handled, state.attempts = state.handled | state.requested, 0
        elif state.attempts == _MAX_ATTEMPTS:
            self._context.log.error(
                f"Runs for {some(list(state.requested))} fail to start or find other files. Giving up."
            )
            state.handled, state.attempts = state.handled | state.requested, 0
        state.requested, state.serial = None, state.serial + 1
        return None

    def _report(self, lines: dict[str, str], versions: dict[str, str]) -> tuple[list[dg.AssetObservation], str]:
        before, self._state.reported = self._state.reported, digest({name: versions[name] for name in lines})
        events = []
        for name, line in lines.items() if before != self._state.reported else ():
            self._context.log.warning(line)
            events.append(dg.AssetObservation(self._graph.keys[name], line, {"action_needed": line}))
        return events, "\n".join(list(lines.values())[:20])


def _errors(diagnostics: Iterable[Diagnostic]) -> str:
    errors = [str(diagnostic) for diagnostic in diagnostics if diagnostic.severity == "error"]
    return "\n".join(["The files have errors, so the last good ones stay loaded.", *errors[:50]]) if errors else ""


def _reload(context: dg.SensorEvaluationContext) -> bool:
    """Asks the location's own server, as the UI's button does. One that holds a fixed image declines."""
    create_client = getattr(context.code_location_origin, "create_client", None)
    if create_client is None:
        return False
    try:
        create_client().reload_code(timeout=30)
    except dg.DagsterError as error:
        context.log.warning(f"The code location did not confirm its reload: {error}")
    return True
