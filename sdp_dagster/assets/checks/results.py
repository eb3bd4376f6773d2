"""The results that a step or a sensor gives for its checks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import dagster as dg

from sdp_dagster.assets.checks import own_checks
from sdp_dagster.assets.checks.rules import check_outcome, leads
from sdp_dagster.assets.loaded import LoadedProject
from sdp_dagster.assets.runs.records import Records
from sdp_dagster.backends.base import Backend
from sdp_dagster.changes.pending import held_tables
from sdp_dagster.errors import EngineError
from sdp_dagster.result import RuleCount, TableResult
from sdp_runtime.spec import Table

Events = Iterator[dg.AssetCheckResult | dg.AssetCheckEvaluation]


class CheckResults:
    """Reports the selected checks, and all those of the tables in `implied`."""

    def __init__(
        self,
        context: dg.AssetExecutionContext | dg.SensorEvaluationContext,
        loaded: LoadedProject,
        backend: Backend,
        selected: Collection[dg.AssetCheckKey] = (),
    ) -> None:
        self._context = context
        self._registry = registry = loaded.registry
        self._graph = loaded.graph
        self._backend = backend
        self._records = Records(context.instance, loaded.graph)
        self._selected = set(selected)
        self._broken = own_checks.project_problems(registry, own_checks.broken_files(registry.broken))
        self._store = f"sdp-dagster/{loaded.prefix}settled"
        self.implied: set[str] = set()

    def settle(self, run_id: str, groups: Collection[str]) -> None:
        """Notes that the results of these groups have been given for a run that ends badly."""
        self._context.instance.add_dynamic_partitions(f"{self._store}/{run_id}", list(groups))

    def settled(self, run_id: str) -> Sequence[str]:
        return self._context.instance.get_dynamic_partitions(f"{self._store}/{run_id}")

    def of(self, table: Table, result: TableResult) -> Events:
        if result.ok or result.checks or result.warnings:
            yield from self._rules(table, result.checks)
            yield from self._own(table, result.warnings, may_wait=not result.ok)
        else:
            yield from self.standing(table)

    def standing(self, table: Table) -> Events:
        """For a table that did not run. Dagster shows a planned check with no result as if nothing were known of it."""
        with suppress(EngineError):
            yield from self.last(table, asks_backend=self._backend.keeps_records)

    def last(self, table: Table, asks_backend: bool = True) -> Events:
        if any(self._is_due(table, rule.check) for rule in table.checks):
            recorded = self._backend.recorded_checks(table) if asks_backend else {}
            known = [*self.remembered(table, has_run=False).items(), *recorded.items()]
            yield from self._rules(table, dict(sorted(known, key=lambda pair: pair[1].counted_at)))
        yield from self._own(table, (), may_wait=True)

    def remembered(self, table: Table, has_run: bool) -> Mapping[str, RuleCount]:
        return {} if self._backend.keeps_records else self._records.last_counts(table, has_run)

    def _rules(self, table: Table, counts: Mapping[str, RuleCount]) -> Events:
        """A check whose count is unknown gets no result."""
        limit = self._registry.project.target.preview_rows
        if not self._backend.keeps_records:
            self._records.keep_counts(table, counts)
        for rule in (rule for rule in table.checks if self._is_due(table, rule.check)):
            if rule.check not in counts:
                self._context.log.info(f"{table.name}: no rows have been counted for {rule.check}.")
                continue
            outcome = check_outcome(self._registry, table, rule, counts[rule.check])
            if counts[rule.check].failed:
                rows = self._backend.failing_samples(table).get(rule.check, ())[:limit] if limit else ()
                outcome["metadata"] |= leads(self._registry, self._graph, table, rule, rows)
            yield self._event(table, outcome)

    def _own(self, table: Table, warnings: Sequence[str], may_wait: bool) -> Events:
        for kind, name in own_checks.own_checks(self._registry, table).items():
            if not self._is_due(table, name):
                continue
            if kind == own_checks.SPEC:
                if (held := self._held if may_wait else {}) is not None:
                    problems = (self._broken.get(table.name), held.get(table.name))
                    yield self._event(table, own_checks.spec_outcome(name, "\n".join(filter(None, problems))))
            # Without new warnings, those about the files that were last read stand.
            elif (known := warnings or self._backend.file_warnings(table)) is not None:
                yield self._event(table, own_checks.files_outcome(name, known))

    @cached_property
    def _held(self) -> Mapping[str, str] | None:
        """None if the backend cannot be reached, which is then tried only once."""
        try:
            return held_tables(self._registry, self._backend.applied())
        except EngineError:
            return None

    def _is_due(self, table: Table, check: str) -> bool:
        return table.name in self.implied or dg.AssetCheckKey(self._graph.keys[table.name], check) in self._selected

    def _event(self, table: Table, outcome: dict[str, Any]) -> dg.AssetCheckResult | dg.AssetCheckEvaluation:
        key = self._graph.keys[table.name]
        if dg.AssetCheckKey(key, outcome["check_name"]) in self._selected:
            return dg.AssetCheckResult(asset_key=key, **outcome)
        return dg.AssetCheckEvaluation(key, **outcome)
