"""DataflowSpec tables as Delta folders."""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from sdp_dagster.backends.spark.cancellation import Cancellation
from sdp_dagster.backends.spark.context import configured_session
from sdp_dagster.backends.spark.errors import describe
from sdp_dagster.backends.spark.secrets import without_secrets
from sdp_dagster.backends.spark.session.cluster import is_cluster
from sdp_dagster.backends.spark.session.jars import connectors_for
from sdp_dagster.backends.spark.session.sizing import QUICK_START, settings_for
from sdp_dagster.backends.spark.session.start import spark_session
from sdp_dagster.backends.spark.warehouse.delta.log import last_commit
from sdp_dagster.backends.spark.warehouse.storage import AnyPath
from sdp_dagster.backends.spark.warehouse.stores import Stores
from sdp_dagster.dataflowspec.destination import SpecTable
from sdp_dagster.errors import EngineError
from sdp_dagster.project.project import Project
from sdp_dagster.project.registry import Registry
from sdp_runtime.spec import Session
from sdp_runtime.spec.quoting import delta_path


class LocalStore:
    """Reads and writes the DataflowSpec tables with local Spark."""

    limit: int | None = None

    def __init__(self, project: Project, run: Registry | None, tables: Iterable[SpecTable] = ()) -> None:
        self._project, self._run = project, run
        self._stores = Stores(project.warehouse, project.spark_conf)
        self._warehouse = self._stores.warehouse
        self._places = [project.warehouse, *(table.path for table in tables if table.path)]
        self._warehouse.check_format()

    def sql_name(self, table: SpecTable) -> str:
        return delta_path(str(self._folder(table)))

    def columns(self, table: SpecTable) -> list[str] | None:
        with _explained():
            folder = self._folder(table)
            return self._spark.read.format("delta").load(str(folder)).columns if last_commit(folder) else None

    def query(self, statement: str) -> list[list[Any]]:
        with _explained():
            return [list(row) for row in self._spark.sql(statement).collect()]

    def change(self, table: SpecTable, statement: str) -> None:
        self._warehouse.prepare()
        cancellation = Cancellation()
        with self._stores.one_driver(lambda text: print(text, file=sys.stderr), cancellation.request):
            cancellation.watch(self._spark)
            cancellation.check()
            self.query(statement)

    def _folder(self, table: SpecTable) -> AnyPath:
        return self._warehouse.path(table.path) if table.path else self._warehouse.table_path(table.name)

    @cached_property
    def _spark(self) -> SparkSession:
        project, run, logs = self._project, self._run, self._stores.log_folder
        if run:
            # The process has one JVM, which must suit the tables too.
            connectors = connectors_for(run.tables.values(), project.external_writes, *self._places)
            spark = spark_session(lambda: settings_for(run), logs / "spark.log", connectors)
        else:
            # Reading must not create a warehouse for Spark's log.
            with tempfile.TemporaryDirectory(prefix="sdp-", ignore_cleanup_errors=True) as scratch:
                log_file = (logs if logs.is_dir() else Path(scratch)) / "spark.log"
                settings = ({} if is_cluster(project.spark_conf) else QUICK_START) | project.spark_conf
                spark = spark_session(lambda: settings, log_file, connectors_for((), False, *self._places))
        return configured_session(spark, Session(), {})


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JJavaError, OSError) as error:
        raise EngineError(without_secrets(describe(error))) from None
