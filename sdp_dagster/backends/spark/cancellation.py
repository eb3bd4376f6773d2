"""Stops the tables of one run, and no other work in the same JVM."""

import uuid
from contextlib import suppress

from py4j.protocol import Py4JError
from pyspark.sql import SparkSession

from sdp_dagster.errors import EngineError

INTERRUPTED = "The run was interrupted. The next one goes on from here."


class Cancellation:
    """Stops the Spark jobs of one run."""

    def __init__(self) -> None:
        self.requested = False
        self._tag = f"sdp-{uuid.uuid4().hex}"
        self._spark: SparkSession | None = None

    def watch(self, spark: SparkSession) -> None:
        """Covers the Spark jobs that the calling thread and its streams start."""
        self._spark = spark
        spark.sparkContext.addJobTag(self._tag)

    def request(self) -> None:
        """Safe at any moment, since a batch that is cut short comes again."""
        self.requested = True
        if self._spark:
            with suppress(Py4JError, OSError):
                self._spark.sparkContext.cancelJobsWithTag(self._tag)

    def check(self) -> None:
        if self.requested:
            raise EngineError(INTERRUPTED)
