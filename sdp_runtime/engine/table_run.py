"""One run of a table, together with its quarantine table."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from pyspark.sql import SparkSession

from sdp_runtime.engine.cancellation import INTERRUPTED
from sdp_runtime.engine.context import Context, Report, configured_session
from sdp_runtime.engine.delta import Txn
from sdp_runtime.engine.delta_source import DeltaReader
from sdp_runtime.engine.errors import EngineError, RuleViolation, describe
from sdp_runtime.engine.files.reader import FileReader
from sdp_runtime.engine.output import Output
from sdp_runtime.engine.reader import Checkpoint, Reader
from sdp_runtime.engine.state import OutputState, StateStore, TableState, flow_key, rule_key
from sdp_runtime.engine.warehouse import last_commit
from sdp_runtime.engine.writer import FlowWriter, now
from sdp_runtime.result import RuleCount, Status, TableFacts, TableResult
from sdp_runtime.spec import Flow, Table, spec_hash
from sdp_runtime.spec.hashing import digest

_CDC_NOTES = {
    "null_keys": "Change rows with a NULL key, which matches other NULL keys",
    "null_sequences": "Change rows with a NULL sequence, which sorts first",
    "text_sequences": (
        "Change rows whose sequence is a number held as text, in which 9 comes after 10 "
        "(give it a type with a DDL file, `cloudFiles.schemaHints` or a cast)"
    ),
    "sequence_conflicts": "Sequence values that different changes to one key share, of which one was kept",
}


def recorded_checks(table: Table, state: TableState | None) -> dict[str, RuleCount]:
    counts = {**state.counts, **_summed(state.unreported), **state.violation} if state else {}
    return {rule.check: counts[rule_key(rule)] for rule in table.checks if rule_key(rule) in counts}


def check_edits(context: Context, specs: Iterable[Table], state: TableState) -> None:
    for spec in specs:
        output = state.outputs.get(spec.name)
        if output and output.delta_id and output.applied and (refusal := context.guard(output.applied, spec)):
            raise EngineError(refusal)


def _summed(batches: Mapping[str, Mapping[str, RuleCount]]) -> dict[str, RuleCount]:
    total: dict[str, RuleCount] = {}
    for counts in batches.values():
        for key, new in counts.items():
            old = total.get(key, RuleCount(0, 0, ""))
            total[key] = RuleCount(old.passed + new.passed, old.failed + new.failed, new.counted_at)
    return total


class TableRun:
    def __init__(self, context: Context, table: Table) -> None:
        self._context = context
        self._table = table
        self._specs = [table, *([context.tables[table.quarantine]] if table.quarantine else [])]
        self._store = StateStore(context.warehouse, table.name)
        self._state = TableState()
        self._report = Report()

    def run(self) -> list[TableResult]:
        """The table's result, then its quarantine table's. A failure is a result too."""
        try:
            with self._context.lock(self._table.name):
                changed = self._advance()
        except Exception as error:
            counts = error.counts if isinstance(error, RuleViolation) else {}
            checks = {r.check: counts[rule_key(r)] for r in self._table.checks if rule_key(r) in counts}
            cause = INTERRUPTED if self._context.cancellation.requested else describe(error)
            return [self._result(spec, "failed", checks, cause) for spec in self._specs]
        checks = recorded_checks(self._table, self._state)
        return [self._result(s, "updated" if s.name in changed else "unchanged", checks) for s in self._specs]

    def _advance(self) -> set[str]:
        """Brings the tables up to date, and returns the names of those that changed."""
        stored = self._store.load()
        refresh = self._store.refresh_request(stored)
        if refresh and not all(spec.resettable for spec in self._specs):
            self._store.clear_refresh_request()
            self._report.note("A full refresh that had not begun is withdrawn: `pipelines.reset.allowed` is false.")
            refresh = None
        state = self._state = TableState(refreshed_by=refresh) if refresh or stored is None else stored
        check_edits(self._context, self._specs, state)
        flows = [f for f in self._table.flows if not (f.once and self._has_run(f))]
        readers = [(flow, self._reader(flow)) for flow in flows]
        # Before any reading, so that a file which lands during the run is new to the next one.
        surveys = {flow_key(flow): reader.survey() for flow, reader in readers}
        if state.fingerprint == self._fingerprint(surveys):
            return set()

        spark = configured_session(self._context.spark(), self._table.session, {})
        self._context.cancellation.watch(spark)
        self._context.cancellation.check()
        outputs = [self._output(spec, refreshing=refresh is not None) for spec in self._specs]
        for output in outputs:
            output.verify(spark)
        state.fingerprint = None
        self._save()
        if refresh:
            self._store.clear_refresh_request()
        try:
            for flow, reader in readers:
                try:
                    self._run_flow(spark, flow, reader, outputs)
                except Exception as error:
                    if not flow.primary:
                        error.add_note(f"The flow: {flow.name} ({flow.origin}).")
                    raise
        except RuleViolation as violation:
            state.violation = violation.counts
            self._save()
            raise
        return self._finish(spark, outputs, surveys)

    def _has_run(self, flow: Flow) -> bool:
        state = self._state.flows.get(flow_key(flow))
        return state is not None and state.done

    def _reader(self, flow: Flow) -> Reader:
        if flow.source.format == "delta":
            return DeltaReader(self._context, flow.source, self._report)
        return FileReader(self._context, flow.source, self._table.session.timezone, self._report)

    def _output(self, spec: Table, refreshing: bool) -> Output:
        if spec.path and not self._context.external_writes:
            self._report.note(
                f"{spec.name} is in the warehouse, not at {spec.path.written}: "
                "the target does not set `external_writes: true`."
            )
        stored = self._state.outputs.setdefault(
            spec.name, OutputState(self._context.external_path(spec), may_replace=refreshing)
        )
        return Output(self._context, spec, stored, self._save, self._report)

    def _run_flow(self, spark: SparkSession, flow: Flow, reader: Reader, outputs: list[Output]) -> None:
        if flow.spark_conf:
            spark = configured_session(spark, self._table.session, flow.spark_conf)
        folder, state = self._store.checkpoint(self._state, flow)
        checkpoint = Checkpoint(folder, state, f"sdp/{self._table.name}/{flow_key(flow)}/{state.checkpoint_id}")
        cdc_log = self._store.generation_folder(self._state) / "cdc"
        quarantine = outputs[1] if self._table.quarantine else None
        writer = FlowWriter(flow, outputs[0], quarantine, cdc_log, self._report, self._before_write)
        if reader.drain(spark, checkpoint, writer):
            state.done = flow.once
            self._save()
        elif (like := reader.no_rows(spark, checkpoint)) is not None:
            writer.prepare(like)

    def _before_write(self, txn: Txn, counts: dict[str, RuleCount]) -> None:
        # The last moment before a batch writes.
        self._context.cancellation.check()
        if any(count.passed or count.failed for count in counts.values()):
            self._state.unreported[f"{txn.app_id}/{txn.version}"] = counts
            self._save()

    def _finish(self, spark: SparkSession, outputs: list[Output], surveys: dict[str, str]) -> set[str]:
        state, changed = self._state, set()
        state.waiting = not all(output.exists for output in outputs)
        for output in (o for o in outputs if o.exists):
            output.align(spark)
            before, output.state.facts = output.state.facts, output.facts(spark)
            if _version(before) != _version(output.state.facts):
                changed.add(output.spec.name)
        if not state.counts and not any(o.state.facts and o.state.facts.total_rows for o in outputs):
            # No row has come yet, so none has failed.
            state.counts = {rule_key(rule): RuleCount(0, 0, now()) for rule in self._table.checks}
        state.counts |= _summed(state.unreported)
        state.unreported, state.violation = {}, {}
        for flow in self._table.flows:
            if flow.once and self._has_run(flow):
                surveys.pop(flow_key(flow), None)
        state.fingerprint = None if state.waiting else self._fingerprint(surveys)
        self._save()
        self._store.remove_old_generations(state)
        for name, text in _CDC_NOTES.items():
            if self._report.counts[name]:
                self._report.note(f"{text}: {self._report.counts[name]}.")
        return changed

    def _fingerprint(self, surveys: dict[str, str]) -> str:
        tables = [(spec_hash(spec), last_commit(self._context.location(spec))) for spec in self._specs]
        return digest([surveys, tables])

    def _save(self) -> None:
        self._store.save(self._state)

    def _result(
        self, spec: Table, status: Status, checks: dict[str, RuleCount], error: str | None = None
    ) -> TableResult:
        output = self._state.outputs.get(spec.name)
        facts = output.facts if output and error is None else None
        # The warehouse may have moved since.
        facts = replace(facts, location=str(self._context.location(spec))) if facts else None
        if spec.quarantine_of:
            counts = {"rows_written": self._report.counts["rows_quarantined"]}
            return TableResult(spec.name, status, counts, facts=facts, error=error)
        counts = dict.fromkeys(("rows_read", "rows_written", "rows_dropped", "rows_quarantined"), 0)
        counts |= self._report.counts
        return TableResult(spec.name, status, counts, checks, facts, error, tuple(self._report.notes))


def _version(facts: TableFacts | None) -> tuple[str, int] | None:
    return (facts.delta_id, facts.version) if facts else None
