"""Declares a deployment through `pyspark.pipelines`, with keywords only and none at its default."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import sdp_runtime
from sdp_runtime.flows.rules import Rules
from sdp_runtime.flows.transform import input_view, selected, with_audit, without_audit_twins
from sdp_runtime.lakeflow import sources
from sdp_runtime.lakeflow.conditions import strict
from sdp_runtime.lakeflow.dataset import ROW_FILTER, Dataset, rule_name
from sdp_runtime.lakeflow.deployment import FILE_NAME, Deployment
from sdp_runtime.spec import Cdc, Expectation, Flow, Sink, Source, Table
from sdp_runtime.spec.formats import format_of
from sdp_runtime.spec.formats.files import WIDENING_PROPERTY
from sdp_runtime.spec.quoting import identifier, literal, nested
from sdp_runtime.spec.secrets import SecretReader

# Databricks' module takes more arguments than the one that PySpark's types describe.
dp: Any = import_module("pyspark.pipelines")

_DECORATORS = {
    "warn": "expect_all",
    "drop": "expect_all_or_drop",
    "fail": "expect_all_or_fail",
    "quarantine": "expect_all_or_drop",
    # On the quarantine table, where it drops the rows that are not bad.
    "quarantine_copy": "expect_all_or_drop",
}
_CDC_LISTS = (
    "keys",
    "column_list",
    "except_column_list",
    "ignore_null_updates_column_list",
    "ignore_null_updates_except_column_list",
)
_HISTORY_LISTS = ("track_history_column_list", "track_history_except_column_list")


def declare_deployment(spark: SparkSession, secret: SecretReader) -> None:
    """What a pipeline's entry file calls."""
    deployment = Deployment.loads((Path(sdp_runtime.__file__).parent.with_name(FILE_NAME)).read_text(encoding="utf-8"))
    graph = _Graph(spark, secret, {d.name: d.declared_name for d in deployment.datasets})
    # Main tables first, so that their views are the ones that count.
    for dataset in sorted(deployment.datasets, key=lambda d: d.table.quarantine_of is not None):
        graph.add(dataset)


class _Graph:
    def __init__(self, spark: SparkSession, secret: SecretReader, names: dict[str, str]) -> None:
        self._names = names
        self._spark = spark
        self._secret = secret
        self._views: set[tuple[str, str]] = set()

    def add(self, dataset: Dataset) -> None:
        table = dataset.table
        for flow in table.flows:
            if flow.kind != "snapshot":
                self._view(dataset, flow)
        settings = _given(
            name=dataset.declared_name,
            private=table.private,
            comment=table.comment,
            table_properties=({WIDENING_PROPERTY: "true"} if dataset.widens else {}) | dict(table.properties),
            partition_cols=list(table.partition_columns),
            cluster_by=list(table.cluster_by),
            cluster_by_auto=table.cluster_by_auto,
            row_filter=table.row_filter and table.row_filter.policy and table.row_filter.text,
        )
        expectations = _expectations(dataset)
        own = None if table.cdc else next((flow for flow in table.flows if flow.primary), None)
        if own:
            query = self._query(dataset, own)
            for decorator, rules in expectations.items():
                query = getattr(dp, decorator)(rules)(query)
            (dp.materialized_view if table.is_view else dp.table)(
                **settings, **_given(spark_conf=dict(own.spark_conf))
            )(query)
        else:
            dp.create_streaming_table(**settings, **expectations)
        for flow in (flow for flow in table.flows if flow is not own):
            if flow.kind == "snapshot":
                self._snapshots(dataset, flow)
            elif table.cdc:
                self._merge(dataset, flow)
            else:
                options = _given(once=flow.once, spark_conf=dict(flow.spark_conf), comment=flow.comment)
                dp.append_flow(target=dataset.declared_name, name=dataset.flow_name(flow), **options)(
                    self._query(dataset, flow)
                )
        for sink in table.sinks:
            self._sink(dataset, sink)

    def _view(self, dataset: Dataset, flow: Flow) -> None:
        def view() -> DataFrame:
            rows = self._answered(dataset, flow) if flow.query else self._read(dataset, flow, _is_batch(flow))
            return _shaped(rows, dataset.table, flow)

        def reading(source: Source | None) -> Callable[[], DataFrame]:
            return lambda: self._read(dataset, replace(flow, source=source or flow.source), source is not None)

        if (key := (dataset.owner, dataset.view_name(flow))) not in self._views:
            self._views.add(key)
            for at, name in dataset.read_views(flow).items():
                dp.temporary_view(name=name)(reading(flow.query.reads[at] if flow.query else None))
            # AUTO CDC takes no settings, so its query's view has them.
            conf = _given(spark_conf=flow.cdc and dict(flow.spark_conf))
            dp.temporary_view(name=dataset.view_name(flow), **conf)(view)

    def _read(self, dataset: Dataset, flow: Flow, batch: bool) -> DataFrame:
        if flow.source.table and not flow.source.reader:
            flow = replace(flow, source=replace(flow.source, table=self._named(dataset, flow.source.table)))
        return sources.read(self._spark, self._secret, dataset, flow, batch)

    def _named(self, dataset: Dataset, table: str) -> str:
        return self._names.get(dataset.qualified(table), dataset.qualified(table))

    def _answered(self, dataset: Dataset, flow: Flow) -> DataFrame:
        """By names, from which Lakeflow learns what a table depends on."""
        views = dataset.read_views(flow)

        def name(at: int, source: Source | None) -> str:
            if source is None:
                return f"STREAM({identifier(views[at])})"
            return nested(self._named(dataset, source.table)) if source.table else identifier(views[at])

        assert flow.query is not None
        return without_audit_twins(self._spark.sql(flow.query.text(name)), dataset.table)

    def _query(self, dataset: Dataset, flow: Flow) -> Callable[[], DataFrame]:
        table = dataset.table

        def query() -> DataFrame:
            reader = self._spark.read if _is_batch(flow) else self._spark.readStream
            rows = reader.table(dataset.view_name(flow))
            if not table.quarantine_of or not _moving(table.expectations):
                return with_audit(rows, table)
            rules = Rules(table, flow)
            judged = rules.judge(rows)
            return with_audit(rules.with_errors(judged) if flow.cdc else rules.quarantined(judged), table)

        return query

    def _merge(self, dataset: Dataset, flow: Flow) -> None:
        assert flow.cdc is not None
        cdc, source = dataset.table.merging(flow.cdc), dataset.view_name(flow)
        moving, predicate = _moving(dataset.table.expectations), dataset.table.predicate
        if moving or predicate or dataset.table.audit:
            # As rules of the target, they might drop a delete that the quarantine table exempts.
            def valid() -> DataFrame:
                rules = Rules(replace(dataset.table, expectations=moving, row_filter=None), flow)
                rows = self._spark.readStream.table(dataset.view_name(flow))
                return with_audit(rules.kept(rules.judge(rows)), dataset.table)

            source += "_valid"
            if predicate:
                valid = dp.expect_all_or_drop({ROW_FILTER: " OR ".join(map(strict, (predicate, *cdc.removals)))})(valid)
            dp.temporary_view(name=source)(valid)
        lists = _CDC_LISTS + (_HISTORY_LISTS if cdc.scd_type == 2 else ())
        parts = [part if part.isidentifier() else nested(part) for part in cdc.sequence_by]
        dp.create_auto_cdc_flow(
            target=dataset.declared_name,
            source=source,
            sequence_by=parts[0] if len(parts) == 1 else F.struct(*parts),
            stored_as_scd_type=cdc.scd_type,
            **_given(
                name=dataset.flow_name(flow),
                once=flow.once,
                apply_as_deletes=cdc.apply_as_deletes,
                apply_as_truncates=cdc.apply_as_truncates,
                ignore_null_updates=cdc.ignore_null_updates,
                **_columns(cdc, lists),
            ),
        )

    def _snapshots(self, dataset: Dataset, flow: Flow) -> None:
        """Lakeflow takes no expectations here, so the rules act on each snapshot and count nothing."""
        assert flow.cdc is not None
        table, cdc = dataset.table, dataset.table.merging(flow.cdc)

        def ruled(rows: DataFrame) -> DataFrame:
            return with_audit(Rules(table, flow).enforced(_shaped(rows, table, flow)), table)

        def following(last: Any) -> tuple[DataFrame, Any] | None:
            found = sources.next_snapshot(self._spark, self._secret, dataset, flow)(last)
            return found and (ruled(found[0]), found[1])

        # By name where it can be, so that Lakeflow sees the table's parent.
        if is_named := flow.source.table and not flow.source.reader:
            dp.temporary_view(name=dataset.view_name(flow))(lambda: ruled(self._read(dataset, flow, batch=True)))
        dp.create_auto_cdc_from_snapshot_flow(
            target=dataset.name,
            source=dataset.view_name(flow) if is_named else following,
            stored_as_scd_type=cdc.scd_type,
            **_given(**_columns(cdc, ("keys", *(_HISTORY_LISTS if cdc.scd_type == 2 else ())))),
        )

    def _sink(self, dataset: Dataset, sink: Sink) -> None:
        kind = format_of(sink)
        if kind.connector:
            options = kind.connector_options(sink, self._secret, on_databricks=True)
        else:
            place = _given(
                tableName=sink.table and dataset.qualified(sink.table), path=sink.path and sink.path.resolved
            )
            options = {**({} if sink.option("mergeSchema") else {"mergeSchema": "true"}), **sink.options, **place}
        dp.create_sink(name=sink.name, format=kind.connector or kind.name, options=options)

        def query_of(view: str) -> Callable[[], DataFrame]:
            return lambda: selected(self._spark.readStream.table(view), sink)

        for name, flow in dataset.sink_flows(sink).items():
            dp.append_flow(target=sink.name, name=name)(query_of(dataset.view_name(flow)))


def _shaped(rows: DataFrame, table: Table, flow: Flow) -> DataFrame:
    """The input view. Without a declared schema, a table takes its column comments from its rows."""
    rows, comments = input_view(rows, table, flow), {name.lower(): text for name, text in table.column_comments.items()}
    for name in (name for name in (rows.columns if comments else ()) if name.lower() in comments):
        rows = rows.withMetadata(name, {"comment": comments[name.lower()]})
    return rows


def _columns(cdc: Cdc, lists: Iterable[str]) -> dict[str, list[str]]:
    return {name: [c if c.isidentifier() else identifier(c) for c in getattr(cdc, name)] for name in lists}


def _expectations(dataset: Dataset) -> dict[str, dict[str, str]]:
    """By the decorator that declares them."""
    table = dataset.table
    if any(flow.kind == "snapshot" for flow in table.flows):
        return {}
    declared = _rule_expectations(dataset)
    if table.predicate and not table.cdc:
        declared.setdefault("expect_all_or_drop", {})[ROW_FILTER] = strict(table.predicate)
    return declared


def _rule_expectations(dataset: Dataset) -> dict[str, dict[str, str]]:
    on_quarantine = dataset.table.quarantine_of is not None
    rules = [rule for rule in dataset.table.expectations if dataset.counted_on_quarantine(rule) == on_quarantine]
    if on_quarantine and _moving(rules):
        # Every change comes by with its `_errors`, so that Lakeflow counts the good ones too.
        return {
            "expect_all": {rule_name(r): f"NOT array_contains(_errors.name, {literal(r.name)})" for r in rules},
            "expect_all_or_drop": {"__sdp_has_errors": "size(_errors) > 0"},
        }
    declared: dict[str, dict[str, str]] = {}
    for rule in rules:
        condition, predicate = strict(rule.condition), None if dataset.table.cdc else dataset.table.predicate
        if predicate and not rule.action.startswith("quarantine"):
            # A row that the filter leaves out breaks no rule.
            condition = f"{condition} OR NOT {strict(predicate)}"
        declared.setdefault(_DECORATORS[rule.action], {})[rule_name(rule)] = condition
    return declared


def _moving(rules: Iterable[Expectation]) -> tuple[Expectation, ...]:
    return tuple(rule for rule in rules if rule.action == "quarantine")


def _is_batch(flow: Flow) -> bool:
    """Lakeflow wants a batch for an append flow that runs once, and a stream for such a CDC flow."""
    return flow.kind == "materialized" or (flow.once and not flow.cdc)


def _given(**arguments: Any) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value}
