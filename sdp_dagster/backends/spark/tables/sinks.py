"""Writes a flow's input view to a sink. As on Lakeflow, a sink reads the source with a checkpoint of its own."""

from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

from sdp_dagster.backends.spark.context import Context
from sdp_dagster.backends.spark.json_paths import for_spark
from sdp_dagster.backends.spark.secrets import read_secret
from sdp_dagster.backends.spark.sources.kafka import check_brokers
from sdp_dagster.backends.spark.tables.caching import held
from sdp_dagster.backends.spark.warehouse.delta.log import last_commit
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable, Txn
from sdp_dagster.backends.spark.warehouse.erasures import erasures_of, without_erased
from sdp_dagster.backends.spark.warehouse.state import StateStore
from sdp_runtime.flows.snapshots import SnapshotVersion
from sdp_runtime.flows.transform import input_view, selected
from sdp_runtime.spec import Flow, Sink, Table
from sdp_runtime.spec.formats import format_of
from sdp_runtime.spec.places import is_on_s3


def is_allowed(context: Context, sink: Sink) -> bool:
    """Trying production files must write nothing outside the warehouse."""
    folder = _folder(context, sink)
    # As text, so that a path in a bucket counts too.
    inside = folder and ".." not in folder.split("/") and Path(folder).is_relative_to(str(context.warehouse.root))
    return context.external_writes or bool(inside)


def _folder(context: Context, sink: Sink) -> str | None:
    if sink.table:
        return str(context.warehouse.table_path(sink.table))
    return sink.path.resolved if sink.path else None


class SinkWriter:
    """Sends one flow's batches to a sink."""

    def __init__(self, context: Context, table: Table, flow: Flow, sink: Sink) -> None:
        self._context = context
        self._table = table
        self._flow = flow
        self._sink = sink
        self._folder = _folder(context, sink)
        self._is_checked = not format_of(sink).is_topic
        self.rows_written = 0

    def check_destination(self, spark: SparkSession) -> None:
        if not self._is_checked:
            check_brokers(spark, self._sink)
            self._is_checked = True

    def write(self, rows: DataFrame, txn: Txn, version: SnapshotVersion | None = None) -> None:
        self._context.cancellation.check()
        erasures = erasures_of(StateStore(self._context.warehouse, self._table.name))
        view = without_erased(input_view(rows, self._table, self._flow, for_spark), erasures)
        with held(selected(view, self._sink, for_spark)) as sent:
            if count := sent.count():
                self._send(sent, txn)
                self.rows_written += count

    def has_written(self, spark: SparkSession, txn: Txn) -> bool:
        if not self._folder or not (is_on_s3(self._folder) or Path(self._folder).is_absolute()):
            return False
        path = self._context.warehouse.path(self._folder)
        return last_commit(path) is not None and DeltaTable(spark, path).holds(txn)

    def _send(self, rows: DataFrame, txn: Txn) -> None:
        if self._folder:
            writer = rows.write.format("delta").mode("append").options(mergeSchema=True).options(**self._sink.options)
            writer.options(txnAppId=txn.app_id, txnVersion=txn.version).save(self._folder)
        else:
            self.check_destination(rows.sparkSession)
            # Kafka has no way to skip a replay, so a batch that is cut short sends its messages again.
            kind = format_of(self._sink)
            options = kind.connector_options(self._sink, read_secret, on_databricks=False)
            rows.write.options(**options).save(format=kind.connector)
