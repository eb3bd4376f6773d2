"""From a source's rows to a flow's input view."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sdp_runtime.flows.quoting import identifier
from sdp_runtime.spec import FileMetadata, Flow


def column(name: str) -> Column:
    """The column of exactly this name, dots and all."""
    return F.col(identifier(name))


def is_true(condition: str) -> Column:
    """A SQL predicate for which NULL counts as false."""
    return F.coalesce(F.expr(condition), F.lit(False))


def input_view(rows: DataFrame, flow: Flow) -> DataFrame:
    if flow.select:
        rows = rows.selectExpr(*flow.select)
    for condition in flow.where:
        rows = rows.where(condition)
    return rows


def with_file_metadata(rows: DataFrame, metadata: FileMetadata) -> DataFrame:
    """Takes rows whose last column is `_metadata`, and keeps of it what the spec asks for."""
    picked = [F.col(metadata.columns[name]).alias(name) for name in sorted(metadata.columns)]
    rows = rows.select("*", *picked)
    if metadata.struct_name is None:
        return rows.drop("_metadata")
    return rows.withColumnRenamed("_metadata", metadata.struct_name)
