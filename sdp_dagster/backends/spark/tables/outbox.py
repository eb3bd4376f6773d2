"""Keeps a batch's quarantine rows between the commit of its table and that of its quarantine table.

A replay cannot work them out again: its files or its rules may have changed since the table took its part.
"""

from pyspark.sql import DataFrame, SparkSession

from sdp_dagster.backends.spark.warehouse.delta.table import Txn
from sdp_dagster.backends.spark.warehouse.storage import AnyPath, remove_tree
from sdp_runtime.spec.hashing import digest


class Outbox:
    """Keeps a batch's quarantined rows on disk until the quarantine table has them."""

    def __init__(self, spark: SparkSession, parent: AnyPath, txn: Txn) -> None:
        self._spark = spark
        self._folder = parent / f"outbox-{digest([txn.app_id, txn.version])}"

    def exists(self) -> bool:
        return self._folder.exists()

    def keep(self, rows: DataFrame) -> None:
        rows.write.parquet(str(self._folder))

    def read(self) -> DataFrame:
        return self._spark.read.option("__globPaths__", "false").parquet(str(self._folder))

    def clear(self) -> None:
        if self.exists():
            remove_tree(self._folder)
