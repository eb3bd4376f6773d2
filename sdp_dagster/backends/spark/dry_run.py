"""Resolves tables against real schemas, and writes nothing."""

from dataclasses import replace

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from sdp_dagster.backends.spark.context import Context, TableReport, configured_session
from sdp_dagster.backends.spark.errors import describe
from sdp_dagster.backends.spark.json_paths import for_spark
from sdp_dagster.backends.spark.schemas import extended, field_paths, find, merges, widened
from sdp_dagster.backends.spark.secrets import scrubbed
from sdp_dagster.backends.spark.sources.previews import Previews
from sdp_dagster.backends.spark.tables.cdc import shaped
from sdp_dagster.backends.spark.tables.merge import END, START
from sdp_dagster.backends.spark.tables.run import check_edits
from sdp_dagster.backends.spark.tables.snapshot import versioned
from sdp_dagster.backends.spark.tables.stateless import check_stateless
from sdp_dagster.backends.spark.tables.writer import apply_rules, stored_in_quarantine
from sdp_dagster.backends.spark.warehouse.delta.log import last_commit
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable, type_clash
from sdp_dagster.backends.spark.warehouse.state import StateStore, TableState, flow_key
from sdp_dagster.errors import EngineError
from sdp_dagster.result import NOT_VALIDATED, TableResult
from sdp_runtime.flows.rules import Rules
from sdp_runtime.flows.transform import input_view, selected, with_audit
from sdp_runtime.spec import Flow, Table
from sdp_runtime.spec.formats.files import widens_types
from sdp_runtime.spec.quoting import path_parts


class DryRun:
    """Works out each table's schema without writing anything."""

    def __init__(self, context: Context) -> None:
        self._context = context
        # As a run would leave them. None while a table has no source to take a schema from.
        self._schemas: dict[str, T.StructType | None] = {}
        self._failed: set[str] = set()

    def check(self, table: Table, resetting: bool) -> list[TableResult]:
        """Takes parents first. Returns the table's result, then its quarantine table's."""
        specs = [table, *([self._context.tables[table.quarantine]] if table.quarantine else [])]
        causes, report = sorted(self._failed.intersection(table.upstream)), TableReport(strict=self._context.strict)
        try:
            if not causes:
                self._resolve(specs, resetting, report)
                report.stop_if_strict()
                told = TableResult("", "unchanged", notes=tuple(report.notes), warnings=tuple(report.warnings))
                return [replace(told, name=spec.name) for spec in specs]
            failure = TableResult("", "skipped", error=f"{', '.join(causes)} did not resolve.")
        except Exception as error:
            failure = TableResult("", "failed", error=scrubbed(describe(error), table))
        self._failed.update(spec.name for spec in specs)
        return [TableResult(spec.name, failure.status, error=failure.error) for spec in specs]

    def _resolve(self, specs: list[Table], resetting: bool, report: TableReport) -> None:
        table, store = specs[0], StateStore(self._context.warehouse, specs[0].name)
        stored = store.load()
        state = TableState() if stored is None or resetting or store.refresh_request(stored) else stored
        check_edits(self._context, specs, stored, resetting=state is not stored)
        spark = configured_session(self._context.spark(), table.session, {})
        schemas = {s.name: None if s.is_view else self._stored_schema(spark, s, state) for s in specs}
        for flow in table.flows:
            if flow.once and flow_key(flow) in state.flows and state.flows[flow_key(flow)].done:
                continue
            session = configured_session(spark, table.session, flow.spark_conf) if flow.spark_conf else spark
            rows = Previews(self._context, session, table, state, self._schemas, report).of(flow)
            if rows is None:
                lack = (
                    "no new snapshot" if flow.kind == "snapshot" else "no DDL file, and no data to infer a schema from"
                )
                report.note(f"{NOT_VALIDATED} its source has {lack}.")
                continue
            for spec, frame in zip(specs, _written(rows, specs, flow, schemas[table.name]), strict=False):
                schemas[spec.name] = _joined(schemas[spec.name], frame.schema, widens_types(spec, self._context.tables))
        for spec in specs:
            _check_layout(spec, schemas[spec.name])
        self._schemas |= schemas

    def _stored_schema(self, spark: SparkSession, spec: Table, state: TableState) -> T.StructType | None:
        path, output = self._context.location(spec), state.outputs.get(spec.name)
        return DeltaTable(spark, path).read().schema if output and output.delta_id and last_commit(path) else None


def _written(rows: DataFrame, specs: list[Table], flow: Flow, stored: T.StructType | None) -> list[DataFrame]:
    """What the flow gives the table, and its quarantine table."""
    table, rules = specs[0], Rules(specs[0], flow)
    check_stateless(rows, table, flow)
    view = input_view(rows, table, flow, for_spark)
    for sink in table.sinks if flow.is_input else ():
        try:
            selected(view, sink, for_spark)
        except Exception as error:
            error.add_note(f"The sink: {sink.name}.")
            raise
    verdicts = apply_rules(view, rules)
    kept = with_audit(rules.kept(verdicts), table)
    if flow.cdc and flow.kind == "snapshot":
        # The table knows the type of its versions better.
        kept = versioned(table.merging(flow.cdc), kept, 0).drop(
            *((START, END) if stored and flow.cdc.scd_type == 2 else ())
        )
    elif flow.cdc:
        kept = shaped(table.merging(flow.cdc), kept)[0]
    return [
        kept,
        *([stored_in_quarantine(rules.quarantined(verdicts), specs[1])] if rules.quarantines and specs[1:] else []),
    ]


def _joined(stored: T.StructType | None, new: T.StructType, widen: bool) -> T.StructType:
    stored = widened(stored, new) if stored and widen else stored
    if len({name.lower() for name in new.names}) < len(new):
        twice = next(name for name in new.names if [n.lower() for n in new.names].count(name.lower()) > 1)
        raise EngineError(f"It would have the column {twice} twice.", "Rename one, or write `* EXCEPT (column)`.")
    pairs = ((field, stored and find(stored, field.name)) for field in new)
    if clashes := [
        (field, old)
        for field, old in pairs
        if isinstance(old, T.StructField) and not merges(field.dataType, old.dataType)
    ]:
        raise type_clash(clashes)
    return extended(stored or T.StructType(), new, widen=True)


def _check_layout(spec: Table, schema: T.StructType | None) -> None:
    names = {".".join(path).lower() for path in field_paths(schema)} if schema else set()
    if schema and (
        missing := [
            n for n in (*spec.partition_columns, *spec.cluster_by) if ".".join(path_parts(n.lower())) not in names
        ]
    ):
        raise EngineError(
            f"{spec.name} is laid out by {', '.join(missing)}, and has no such column.",
            f"It has: {', '.join(schema.names)}.",
        )
