"""What a flow's source or query would give, without its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from sdp_dagster.backends.spark.context import Context, TableReport
from sdp_dagster.backends.spark.sources.queries import answered, check_streaming
from sdp_dagster.backends.spark.sources.readers import reader_for
from sdp_dagster.backends.spark.warehouse.delta.table import empty_frame
from sdp_dagster.backends.spark.warehouse.state import StateStore, TableState
from sdp_runtime.spec import Flow, Table

_CHANGE_FEED = {"_change_type": T.StringType(), "_commit_version": T.LongType(), "_commit_timestamp": T.TimestampType()}


@dataclass(frozen=True)
class Previews:
    """Of one table's flows. `schemas` stand in for the tables that they name."""

    context: Context
    spark: SparkSession
    table: Table
    state: TableState
    schemas: Mapping[str, T.StructType | None]
    report: TableReport

    def of(self, flow: Flow) -> DataFrame | None:
        """None while the columns of something that it reads are unknown."""
        spark, table, source = self.spark, self.table, flow.source
        if flow.query:
            # What is read whole has no checkpoint.
            inlets, whole = iter(flow.inlets), replace(self, state=TableState())
            read = [
                self.of(replace(next(inlets), query=None))
                if flow.query.is_stream(at)
                else whole.of(replace(flow, source=each, query=None))
                for at, each in enumerate(flow.sources)
            ]
            frames = [frame for frame in read if frame is not None]
            if len(frames) < len(read):
                return None
            check_streaming(spark, table, flow, frames)
            return answered(spark, table, flow, frames)
        if source.table and source.table in self.schemas and not source.reader:
            schema = self.schemas[source.table]
            feed = [T.StructField(*pair) for pair in _CHANGE_FEED.items()] if source.flag("readChangeFeed") else []
            return None if schema is None else empty_frame(spark, T.StructType([*schema, *feed]))
        reader = reader_for(self.context, table, flow, self.report)
        reader.survey()
        return reader.preview(spark, StateStore(self.context.warehouse, table.name).checkpoint_folder(self.state, flow))
