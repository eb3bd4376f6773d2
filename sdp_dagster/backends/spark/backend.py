"""Runs the engine in this process."""

from collections.abc import Collection, Generator, Iterator, Mapping

from filelock import FileLock
from pyspark.sql import SparkSession

from sdp_dagster.backends.base import Progress
from sdp_dagster.backends.spark.session import spark_session
from sdp_dagster.backends.spark.sizing import settings_for
from sdp_dagster.onboarding.registry import Registry
from sdp_runtime.engine.context import Context
from sdp_runtime.engine.errors import EngineError
from sdp_runtime.engine.scheduler import run_pipeline
from sdp_runtime.engine.state import StateStore, stored_outputs
from sdp_runtime.engine.table_run import recorded_checks
from sdp_runtime.engine.warehouse import Warehouse
from sdp_runtime.result import RuleCount, TableResult
from sdp_runtime.spec import Pipeline, Table


class SparkBackend:
    keeps_records = True

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._project = registry.project
        self._tables = registry.tables
        self._warehouse = Warehouse(self._project.warehouse)
        self._start_failure: EngineError | None = None

    def request_full_refresh(self, names: Collection[str], run_id: str) -> None:
        self._warehouse.prepare()
        for owner in {self._tables[name].owner for name in names}:
            StateStore(self._warehouse, owner).request_refresh(run_id)

    def run(
        self, pipeline: Pipeline, selection: Collection[str], progress: Progress
    ) -> Generator[TableResult, None, None]:
        self._warehouse.prepare()
        context = Context(self._warehouse, self._tables, self._spark, self._lock, self._project.external_writes)
        yield from run_pipeline(context, pipeline, selection, progress.started)

    def dry_run(self, pipeline: Pipeline, selection: Collection[str], progress: Progress) -> Iterator[TableResult]:
        raise EngineError("A dry run on Spark is not supported yet.", "`validate` checks a project offline.")

    def applied_tables(self) -> Collection[Table]:
        self._warehouse.check_format()
        return [output.applied for output in stored_outputs(self._warehouse).values() if output.applied]

    def recorded_checks(self, table: Table) -> Mapping[str, RuleCount]:
        self._warehouse.check_format()
        return recorded_checks(table, StateStore(self._warehouse, table.name).load())

    def _spark(self) -> SparkSession:
        # An unreachable mirror should cost one wait, not one per table.
        if self._start_failure:
            raise self._start_failure
        try:
            return spark_session(lambda: settings_for(self._registry), self._warehouse.internal / "spark.log")
        except EngineError as error:
            self._start_failure = error
            raise

    def _lock(self, name: str) -> FileLock:
        """The system lets go of it when its holder dies."""
        folder = self._warehouse.state_folder(name)
        folder.mkdir(parents=True, exist_ok=True)
        return FileLock(folder / "run.lock")
