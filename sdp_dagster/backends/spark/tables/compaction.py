"""Joins the small files that each run leaves, so that later runs and readers do not slow down."""

from collections.abc import Mapping

from pyspark.sql import SparkSession

from sdp_dagster.backends.spark.context import TableReport
from sdp_dagster.backends.spark.errors import describe
from sdp_dagster.backends.spark.warehouse.delta.log import file_count
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable
from sdp_dagster.backends.spark.warehouse.storage import AnyPath

NEW_FILES = 32
# Only small files are joined, and into files that a merge can afford to rewrite.
_SIZES = {
    "spark.databricks.delta.optimize.minFileSize": 16 << 20,
    "spark.databricks.delta.optimize.maxFileSize": 128 << 20,
    # A clustered table would otherwise be rewritten whole, up to 100 GB.
    "spark.databricks.delta.optimize.clustering.mergeStrategy.minCubeSize.threshold": 128 << 20,
}
_SWITCHES = ("delta.autooptimize.autocompact", "pipelines.autooptimize.managed")


def compact(
    spark: SparkSession, path: AnyPath, properties: Mapping[str, str], settled: int, report: TableReport
) -> int:
    """`settled` is the table's number of files after the last time. Returns that for the next."""
    count = file_count(path)
    if count is None or any(key.lower() in _SWITCHES and value == "false" for key, value in properties.items()):
        return settled
    if count < settled + NEW_FILES:
        return min(count, settled)
    for key, size in _SIZES.items():
        spark.conf.set(key, spark.conf.get(key, None) or size)
    try:
        DeltaTable(spark, path).optimize()
    except Exception as error:
        # The rows are written, and the next run tries again.
        report.note(f"The small files of {path} could not be joined: {describe(error)}")
        return settled
    return file_count(path) or count
