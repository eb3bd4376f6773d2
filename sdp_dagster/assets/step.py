"""What a group's step does: ask the backend, and turn its results into Dagster events."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import dagster as dg

from sdp_dagster.assets.checks import check_result
from sdp_dagster.assets.graph import AssetGraph
from sdp_dagster.backends import backend_for
from sdp_dagster.backends.base import Backend
from sdp_dagster.onboarding.registry import Registry
from sdp_runtime.engine.errors import EngineError
from sdp_runtime.result import RuleCount, TableResult
from sdp_runtime.spec import Pipeline, Table, spec_hash
from sdp_runtime.spec.reset import reset_together

Event = dg.MaterializeResult[Any] | dg.AssetCheckResult | dg.AssetMaterialization


class Observer:
    """Follows a run in this process. `started` is called from worker threads."""

    def started(self, name: str) -> None:
        pass

    def finished(self, result: TableResult) -> None:
        pass


class GroupStep:
    def __init__(
        self, context: dg.AssetExecutionContext, registry: Registry, graph: AssetGraph, observer: Observer
    ) -> None:
        self._context = context
        self._registry = registry
        self._graph = graph
        self._observer = observer
        self._selected = {graph.names[key] for key in context.selected_asset_keys}
        self._checks = set(context.selected_asset_check_keys)
        # A re-execution keeps its parent's selection, and runs only some of the steps.
        layer, steps = context.job_def.asset_layer, context.run.step_keys_to_execute
        in_run = (
            key
            for key in layer.selected_asset_keys
            if not steps or str(layer.get_op_output_handle(key).node_handle) in steps
        )
        self._in_run = {graph.names[key] for key in in_run if key in graph.names}

    def run(self, pipeline: Pipeline, full_refresh: bool) -> Iterator[Event]:
        try:
            yield from self._events(pipeline, full_refresh)
        except EngineError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    def _events(self, pipeline: Pipeline, full_refresh: bool) -> Iterator[Event]:
        """Raises last, so that one bad table fails the run and holds up no neighbour."""
        backend = self._backend(full_refresh)
        self._log_diagnostics()
        failures = []
        for result in backend.run(pipeline, self._selected, self._observer.started) if self._selected else ():
            table = self._registry.tables[result.name]
            self._observer.finished(result)
            for note in result.notes:
                self._context.log.warning(f"{table.name}: {note}")
            if result.ok:
                yield from self._materialization(table, result)
            elif not table.quarantine_of:
                failures.append(f"{table.name} {result.status}: {result.error}")
                self._context.log.error(failures[-1])
            yield from self._check_results(table, result.checks)
        for table in pipeline.tables:
            if any(self._check_key(table, rule.check) in self._checks for rule in table.checks):
                yield from self._check_results(table, backend.recorded_checks(table))
        if failures:
            raise dg.Failure("\n".join(failures))

    def _backend(self, full_refresh: bool) -> Backend:
        backend = backend_for(self._registry)
        if full_refresh and self._selected:
            if refusal := self._refusal(backend):
                raise EngineError(refusal)
            # For the whole run, so that a later group starts over even if this run never reaches it.
            backend.request_full_refresh(self._in_run, self._context.run.run_id)
        return backend

    def _log_diagnostics(self) -> None:
        """Once per run, in its first group, since the UI has no other place for them."""
        first = next((t for t in self._registry.tables.values() if t.name in self._in_run), None)
        for diagnostic in self._registry.diagnostics if first and first.name in self._selected else ():
            log = self._context.log.info if diagnostic.severity == "info" else self._context.log.warning
            log(str(diagnostic))

    def _refusal(self, backend: Backend) -> str | None:
        tables = self._registry.tables
        needed = reset_together(tables, self._in_run)
        if protected := [table.name for table in needed if not table.resettable]:
            return (
                f"The full refresh is refused: it would reset {', '.join(protected)}, where "
                "`pipelines.reset.allowed` is false. Select other tables, or remove the property."
            )
        names = {table.name for table in needed}
        # One onboarding file does not show what other files stream from it.
        for other in backend.applied_tables() if self._registry.project.single_file else ():
            elsewhere = (
                Path(other.origin.file).is_file() and Path(other.origin.file) not in self._registry.project.files
            )
            if elsewhere and other.name not in tables and names.intersection(other.upstream):
                return (
                    f"The full refresh is refused: the selected tables feed {other.name} ({other.origin}), "
                    "which must start over too. Run it on the whole project."
                )
        owners = {tables[name].owner for name in self._in_run}
        if missing := [table.name for table in needed if table.owner not in owners]:
            keys = (self._graph.keys[t.name].to_user_string() for t in needed if not t.quarantine_of)
            selection = " or ".join(f'key:"{key}"' for key in keys)
            return (
                f"The full refresh is refused: the selected tables feed {', '.join(missing)}, which must "
                f"start over too. Select: {selection}"
            )
        return None

    def _materialization(self, table: Table, result: TableResult) -> Iterator[Event]:
        key, facts = self._graph.keys[table.name], result.facts
        metadata: dict[str, Any] = {"status": result.status, **result.counts, "spec_hash": spec_hash(table)}
        if facts:
            columns = [dg.TableColumn(column.name, column.type) for column in facts.columns]
            metadata |= {
                "dagster/row_count": facts.total_rows,
                "dagster/column_schema": dg.TableSchema(columns),
                "dagster/uri": facts.location,
                "delta_version": facts.version,
            }
        if result.notes:
            metadata["notes"] = "\n".join(result.notes)
        version = f"{facts.delta_id}:{facts.version}" if facts else "waiting"
        if table.name in self._selected:
            yield dg.MaterializeResult(asset_key=key, metadata=metadata, data_version=dg.DataVersion(version))
        elif table.name not in self._in_run:
            yield dg.AssetMaterialization(key, metadata=metadata, tags={"dagster/data_version": version})

    def _check_results(self, table: Table, counts: Mapping[str, RuleCount]) -> Iterator[Event]:
        """Each selected check once. One whose count is unknown gets no result."""
        for rule in table.checks:
            key = self._check_key(table, rule.check)
            if key in self._checks:
                self._checks.remove(key)
                if rule.check in counts:
                    yield check_result(key.asset_key, rule, counts[rule.check])
                else:
                    self._context.log.info(f"{table.name}: no rows have been counted for {rule.check}.")

    def _check_key(self, table: Table, name: str) -> dg.AssetCheckKey:
        return dg.AssetCheckKey(self._graph.keys[table.name], name)
