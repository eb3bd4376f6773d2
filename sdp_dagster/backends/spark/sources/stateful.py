"""Queries that remember rows from batch to batch, in Structured Streaming's own state.

Our file reader is no stream of Spark's. So each source is first copied, once, into a Delta table beside its checkpoint,
and the query streams from those.
"""

from functools import partial
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from sdp_dagster.backends.spark.context import Context, TableReport
from sdp_dagster.backends.spark.sources.base import Checkpoint, Reader, Writer
from sdp_dagster.backends.spark.sources.queries import WholeInputs, answered
from sdp_dagster.backends.spark.sources.stream import StreamReader
from sdp_dagster.backends.spark.tables.writer import FlowWriter
from sdp_dagster.backends.spark.warehouse.delta.log import last_commit
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable, TableSettings, Txn
from sdp_dagster.backends.spark.warehouse.points import STAGED
from sdp_dagster.backends.spark.warehouse.storage import AnyPath
from sdp_runtime.flows.snapshots import SnapshotVersion
from sdp_runtime.spec import Flow, Table
from sdp_runtime.spec.hashing import digest

# Any name can be a column's, and no value gets into the log, where `erase` could not reach it.
_STAGED_PROPERTIES = {"delta.columnMapping.mode": "name", "delta.dataSkippingNumIndexedCols": "0"}


class StatefulQuery(StreamReader):
    """Runs a query over its streams as streams. `readers` has one for each of the flow's inlets."""

    def __init__(self, readers: list[Reader], context: Context, table: Table, flow: Flow, report: TableReport) -> None:
        self._readers, self._table, self._flow, self._report = readers, table, flow, report
        self._inputs = WholeInputs(context, table, flow, report)

    def survey(self) -> str | None:
        joined, streamed = self._inputs.survey(), [reader.survey() for reader in self._readers]
        return None if None in streamed else digest([streamed, joined])

    def drain(self, spark: SparkSession, checkpoint: Checkpoint, writer: Writer) -> int:
        stages = [_Stage(spark, r, checkpoint.of(f)) for r, f in zip(self._readers, self._flow.inlets, strict=True)]
        streams = [stream for stage in stages if (stream := stage.stream()) is not None]
        with self._inputs.read(
            spark, checkpoint.folder, checkpoint.txn(checkpoint.state.batches or 0), streams
        ) as frames:
            if frames is None:
                self._report.note("Its new rows wait, because something that its query reads has had no files yet.")
                return 0
            self._rows = _deduplicating(answered(spark, self._table, self._flow, frames))
            try:
                batches = super().drain(spark, checkpoint, writer)
            except AnalysisException as error:
                if "UNSUPPORTED_OPERATION" not in (error.getCondition() or "") or not isinstance(writer, FlowWriter):
                    raise
                # As on Lakeflow, an aggregate that no watermark closes gives all its rows each time.
                writer.replace_all()
                self.output_mode = "complete"
                batches = super().drain(spark, checkpoint, writer)
        for stage in stages:
            stage.clear()
        return batches

    def stream(self, spark: SparkSession) -> DataFrame:
        # Merges no partitions. It drops the order that `max` of a text leaves, with which Spark cannot cache a batch.
        return self._rows.coalesce(2**31 - 1)

    def preview(self, spark: SparkSession, checkpoint_folder: AnyPath) -> None:
        """A first batch comes even without rows, and so makes the table."""


def _deduplicating(rows: DataFrame) -> DataFrame:
    """Spark takes SQL's DISTINCT for an aggregate, which could neither append nor follow a join of streams."""
    spark = rows.sparkSession
    frame_of = partial(getattr(spark._jvm, "org.apache.spark.sql.classic.Dataset").ofRows, spark._jsparkSession)

    def rewritten(plan: Any) -> Any:
        children = plan.children()
        for at in range(children.size()) if "Distinct" in plan.toString() else ():
            children = children.updated(at, rewritten(children.apply(at)))
        plan = plan.withNewChildren(children)
        is_distinct = plan.nodeName() == "Distinct" and plan.isStreaming()
        return frame_of(plan.child()).dropDuplicates().queryExecution().analyzed() if is_distinct else plan

    return DataFrame(frame_of(rewritten(rows._jdf.queryExecution().analyzed())), spark)


class _Stage:
    """The rows of one source that the query has not had."""

    def __init__(self, spark: SparkSession, reader: Reader, checkpoint: Checkpoint) -> None:
        self._spark, self._reader, self._checkpoint = spark, reader, checkpoint
        self._table = DeltaTable(spark, checkpoint.folder / STAGED)

    def stream(self) -> DataFrame | None:
        """Takes in what is new. None while the source's columns are unknown."""
        self._reader.drain(self._spark, self._checkpoint, self)
        if last_commit(self._table.path) is None:
            if (like := self._reader.no_rows(self._spark, self._checkpoint)) is None:
                return None
            self._create(like)
        # Spark would cut a run into batches by files, and the watermark would move between them.
        options = {"ignoreDeletes": "true", "maxFilesPerTrigger": str(2**31 - 1)}
        return self._spark.readStream.format("delta").options(**options).load(str(self._table.path))

    def write(self, rows: DataFrame, txn: Txn, version: SnapshotVersion | None = None) -> None:
        if last_commit(self._table.path) is None:
            self._create(rows)
        DeltaTable(rows.sparkSession, self._table.path).append(rows, txn)

    def has_written(self, spark: SparkSession, txn: Txn) -> bool:
        return last_commit(self._table.path) is not None and self._table.holds(txn)

    def clear(self) -> None:
        self._spark.sql(f"DELETE FROM {self._table.sql_name}")

    def _create(self, like: DataFrame) -> None:
        self._table.replace(like, TableSettings(None, _STAGED_PROPERTIES, (), ()), False)
