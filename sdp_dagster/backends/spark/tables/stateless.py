"""Refuses a hook or a query that looks across rows. Lakeflow would give it the stream, and we only a batch."""

from collections.abc import Iterator
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sdp_dagster.backends.spark.json_paths import for_spark
from sdp_dagster.backends.spark.schemas import relaxed
from sdp_dagster.errors import EngineError
from sdp_runtime.flows.transform import input_view
from sdp_runtime.spec import Flow, Table

_ACROSS_ROWS = ("Aggregate", "Deduplicate", "Distinct", "GlobalLimit", "Window", "FlatMapGroups", "TransformWithState")


def check_stateless(like: DataFrame, table: Table, flow: Flow) -> None:
    if flow.transform is None or flow.kind == "snapshot":
        return
    rows = input_view(as_stream(like), table, flow, for_spark)
    if names_its_file(rows):
        raise EngineError(
            f"The hook {flow.transform} calls input_file_name(), which is empty here and refused by Unity Catalog.",
            "Select `_metadata.file_path` in the row's `source_metadata`.",
        )
    for step in steps_across_rows(rows):
        raise EngineError(
            f"The hook {flow.transform} looks across rows ({step}), but sees one batch at a time.",
            "To keep one row per key, use CDC of SCD type 1.",
        )


def as_stream(like: DataFrame) -> DataFrame:
    """One that is only analysed."""
    nulls = (F.lit(None).cast(relaxed(field.dataType)).alias(field.name) for field in like.schema)
    return like.sparkSession.readStream.format("rate").load().select(*nulls)


def names_its_file(rows: DataFrame) -> bool:
    return "input_file_name()" in rows._jdf.queryExecution().analyzed().toString()


def steps_across_rows(stream: DataFrame) -> Iterator[str]:
    pending: list[Any] = [stream._jdf.queryExecution().analyzed()]
    while pending:
        node = pending.pop()
        children = [child for i in range(node.children().size()) if (child := node.children().apply(i)).isStreaming()]
        if node.nodeName().startswith(_ACROSS_ROWS) or (node.nodeName() == "Join" and _joins_across(node)):
            yield node.nodeName()
        pending += children


def _joins_across(join: Any) -> bool:
    """Rows of a table that find no match in the stream would come again with each batch."""
    left, right, kind = join.left().isStreaming(), join.right().isStreaming(), join.joinType().toString()
    if right:
        return bool(left) or kind not in ("Inner", "Cross", "RightOuter")
    return bool(left) and kind in ("RightOuter", "FullOuter")
