"""What differs between Spark in one process and Spark on a cluster."""

import os
import re
import socket
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sdp_dagster.backends.spark.errors import describe
from sdp_dagster.backends.spark.warehouse.folders import Warehouse
from sdp_dagster.errors import EngineError
from sdp_runtime.spec.places import escaped, is_local_master

ONE_MACHINE = {
    "spark.master": "local[*]",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    # The defaults, 200 and 50, suit a cluster. On one machine they mostly schedule empty tasks.
    "spark.sql.shuffle.partitions": str(os.cpu_count() or 2),
    "spark.databricks.delta.snapshotPartitions": "1",
    # The default starts several processes for each file of a checkpoint. This one renames too.
    "spark.sql.streaming.checkpointFileManagerClass": (
        "org.apache.spark.sql.execution.streaming.checkpointing.FileSystemBasedCheckpointFileManager"
    ),
}
CLUSTER = {
    "spark.executorEnv.LC_ALL": "C.UTF-8",
    # Under YARN a bare path would be on HDFS for Spark, and on the local disk for the engine.
    "spark.hadoop.fs.defaultFS": "file:///",
}


def is_cluster(settings: Mapping[str, str]) -> bool:
    return not is_local_master(settings.get("spark.master", "local"))


def shipped(jars: Iterable[Path], settings: Mapping[str, str]) -> str:
    """The jars that executors fetch from the driver: all but those that the settings say they have."""
    listed = f"{settings.get('spark.jars', '')},{settings.get('spark.executor.extraClassPath', '')}"
    present = set(re.split(r"[\s,:;/\\]", listed))
    return ",".join(jar.as_uri() for jar in jars if jar.name not in present)


def check_master(master: str) -> None:
    """Spark would try a standalone master for a minute, and then fail with another cause."""
    if not master.startswith("spark://"):
        return
    for address in master.removeprefix("spark://").split(","):
        with suppress(OSError, ValueError):
            parts = urlsplit(f"//{address}")
            socket.create_connection((parts.hostname, parts.port or 0), timeout=5).close()
            return
    raise EngineError(f"The Spark master {master} cannot be reached.", "Start it, or correct `master` in sdp.yml.")


def check_shared(spark: SparkSession, warehouse: Warehouse) -> None:
    """Executors that wrote to disks of their own would leave tables whose files nobody finds."""
    marker = warehouse.internal / "format.json"
    if not isinstance(marker, Path) or not marker.exists():
        return
    try:
        spark.read.option("ignoreMissingFiles", "false").text(escaped(str(marker))).collect()
    except (PySparkException, Py4JJavaError) as error:
        if "FAILED_READ_FILE" not in str(error):
            raise EngineError(f"The cluster cannot run a job: {describe(error)}", "See its executors' logs.") from None
        raise EngineError(
            f"The cluster's executors cannot read the warehouse {warehouse.root}.",
            "Mount it at that path on every machine, or put the warehouse on S3.",
        ) from None
