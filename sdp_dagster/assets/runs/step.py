"""What a group's step does: ask the backend, and turn its results into Dagster events."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any

import dagster as dg

from sdp_dagster.assets.checks.results import CheckResults
from sdp_dagster.assets.loaded import LoadedProject
from sdp_dagster.assets.notifications.incidents import Incidents
from sdp_dagster.assets.runs import records
from sdp_dagster.assets.runs.full_refresh import check_full_refresh
from sdp_dagster.assets.runs.stranded import Stranded
from sdp_dagster.assets.sensors.run_tags import ALL_CHECKS, check_request
from sdp_dagster.backends.base import Progress
from sdp_dagster.errors import EngineError
from sdp_dagster.project.diagnostics import some
from sdp_dagster.result import TableResult
from sdp_runtime.spec import Pipeline, Table

Event = (
    dg.MaterializeResult[Any]
    | dg.AssetCheckResult
    | dg.AssetCheckEvaluation
    | dg.AssetMaterialization
    | dg.AssetObservation
)


class GroupStep(Progress):
    """Runs the selected tables of one group, and reports them to Dagster and to `observer`."""

    def __init__(
        self, context: dg.AssetExecutionContext, loaded: LoadedProject, group: str, observer: Progress, strict: bool
    ) -> None:
        self._context = context
        self._registry = loaded.registry
        self._graph = graph = loaded.graph
        self._backend = loaded.backend(strict, context.run.run_id)
        self._strict = strict
        self._observer = observer
        self._records = records.Records(context.instance, graph)
        self._reported: dict[str, TableResult] = {}
        # The tables of which only checks are selected.
        self._repeated: set[str] = set()
        self._failures: dict[tuple[str, str | None], str] = {}
        self._selected = {graph.names[key] for key in context.selected_asset_keys}
        self._checks = CheckResults(context, loaded, self._backend, context.selected_asset_check_keys)
        self._checks.implied |= self._selected if ALL_CHECKS in context.run.tags else set()
        self._incidents = Incidents(context, loaded)
        self._stranded = Stranded(context, loaded, group)
        self._in_run = {graph.names[key] for key in self._stranded.groups}
        # The tables of other groups that it runs.
        self._taken_over: set[str] = set()

    def started(self, name: str) -> None:
        self._observer.started(name)
        if self._registry.lakeflow:
            self._context.log.info(f"{name} is running.")

    def log(self, message: str) -> None:
        self._observer.log(message)
        self._context.log.info(message)

    def claim(self, update_id: str, reported: bool = False) -> None:
        self._records.claim(update_id, None if reported else self._context.run.run_id)

    def run(self, pipeline: Pipeline, full_refresh: bool) -> Iterator[Event]:
        """Raises last, so that one bad table fails the run and holds up no neighbour."""
        try:
            yield from self._events(pipeline, full_refresh)
        except EngineError as error:
            yield from self._standing_checks(pipeline)
            raise dg.Failure(str(error), allow_retries=False) from None
        except (KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
            yield from self._standing_checks(pipeline, is_cancelled=True)
            raise
        if self._failures:
            yield from self._standing_checks(pipeline)
            raise dg.Failure("\n".join(self._failures.values()))

    def _events(self, pipeline: Pipeline, full_refresh: bool) -> Iterator[Event]:
        check_request(self._context, self._registry)
        if self._registry.broken:
            errors = "\n".join(map(str, self._registry.broken))
            if full_refresh:
                raise EngineError(f"A full refresh is refused while the files have errors:\n{errors}")
            self._context.log.warning(f"This run uses the last good files, because today's have errors:\n{errors}")
        if full_refresh and self._selected:
            check_full_refresh(self._registry, self._graph, self._backend, self._in_run)
            if self._strict and (losses := self._backend.refresh_losses(self._in_run)):
                raise EngineError(
                    f"The full refresh is refused: {' '.join(losses)}", "Put them back, or drop `--strict`."
                )
            # For the whole run, so that a later group starts over even if this run never reaches it.
            self._backend.request_full_refresh(self._in_run, self._context.run.run_id)
        self._log_diagnostics()
        if self._selected:
            yield from self._run(pipeline, self._selected)
        for table in (table for table in pipeline.tables if table.name not in self._reported):
            self._repeated.add(table.name)
            yield from self._checks.last(table)
        while names := self._stranded_tables():
            self._taken_over |= names
            self._checks.implied |= names
            self.log(f"Also running {some(sorted(names))}, whose own step follows one that failed.")
            for other in self._registry.pipelines:
                if own := names.intersection(table.name for table in other.tables):
                    yield from self._run(other, own)

    def _standing_checks(self, pipeline: Pipeline, is_cancelled: bool = False) -> Iterator[Event]:
        """Of the tables that this step did not reach, and those of the steps that will now never start."""
        unreached = {self._graph.names[key] for key in self._stranded.unreached(is_cancelled)}
        self._checks.implied |= unreached
        for name in sorted(
            {*(table.name for table in pipeline.tables), *unreached} - {*self._reported, *self._repeated}
        ):
            yield from self._checks.standing(self._registry.tables[name])
        groups = {pipeline.group, *(self._registry.tables[name].group for name in {*unreached, *self._taken_over})}
        self._checks.settle(self._context.run.run_id, groups)

    def _run(self, pipeline: Pipeline, names: set[str]) -> Iterator[Event]:
        try:
            with closing(self._backend.run(pipeline, names, self)) as results:
                for result in results:
                    yield from self._report(self._registry.tables[result.name], result)
        except EngineError:
            self._incidents.notify({name: self._reported.get(name, TableResult(name, "failed")) for name in names})
            raise
        self._incidents.notify({t.name: self._reported[t.name] for t in pipeline.tables if t.name in self._reported})

    def _stranded_tables(self) -> set[str]:
        keys, names = self._graph.keys, self._graph.names
        built = {keys[name] for name, result in self._reported.items() if result.ok}
        untried = {key for key, name in names.items() if name not in self._reported and name not in self._taken_over}
        return {names[key] for key in self._stranded.take_over(built, bool(self._failures), untried)}

    def _report(self, table: Table, result: TableResult) -> Iterator[Event]:
        if result.status == "unchanged" and not result.provisional and len(result.checks) < len(table.checks):
            result = replace(result, checks={**self._checks.remembered(table, has_run=True), **result.checks})
        earlier, self._reported[table.name] = self._reported.get(table.name), result
        self._observer.finished(result)
        for note in result.notes if earlier is None else ():
            self._context.log.warning(f"{table.name}: {note}")
        if not result.ok:
            # A quarantine table usually fails with its owner, and for the same reason.
            if (key := (table.owner, result.error)) not in self._failures:
                self._failures[key] = f"{table.name} {result.status}: {result.error}"
                self._context.log.error(self._failures[key])
        elif earlier is None:
            yield from self._materialization(table, result)
        elif (earlier.status, earlier.counts) != (result.status, result.counts):
            asset = self._graph.keys[table.name]
            tags = {records.DATA_VERSION: self._records.data_version(asset, result)}
            yield dg.AssetObservation(
                asset, "Counts that Lakeflow listed late.", records.metadata(table, result), tags=tags
            )
        if not result.provisional:
            yield from self._checks.of(table, result)
            yield from self._records.sink_events(result)
        for sink in (sink for sink in result.sinks if sink.error and sink.error != result.error):
            self._failures[table.name, sink.name] = f"The sink {sink.name} of {table.name} failed: {sink.error}"
            self._context.log.error(self._failures[table.name, sink.name])

    def _log_diagnostics(self) -> None:
        """Logs the project's warnings once per run, in its first group. The UI has no other place for them."""
        first = next((t for t in self._registry.tables.values() if t.name in self._in_run), None)
        for diagnostic in self._registry.diagnostics if first and first.name in self._selected else ():
            log = self._context.log.info if diagnostic.severity == "info" else self._context.log.warning
            log(str(diagnostic))

    def _materialization(self, table: Table, result: TableResult) -> Iterator[Event]:
        key = self._graph.keys[table.name]
        metadata = records.metadata(table, result) | self._graph.late_lineage(table)
        version = self._records.data_version(key, result)
        if table.name in self._selected:
            yield dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=dg.DataVersion(version))
        elif table.name in self._taken_over:
            tags = {records.DATA_VERSION: version, **self._records.provenance(table)}
            yield dg.AssetMaterialization(key, metadata=metadata, tags=tags)
        elif table.name not in self._in_run:
            yield dg.AssetMaterialization(key, metadata=metadata, tags={records.DATA_VERSION: version})
