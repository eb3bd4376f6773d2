"""The repairs of a warehouse, one at a time."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from sdp_dagster.backends.spark.errors import describe
from sdp_dagster.backends.spark.repair import erase, failures, names, replay, rewind, vacuum
from sdp_dagster.backends.spark.repair.workshop import Finisher, Workshop
from sdp_dagster.backends.spark.secrets import without_secrets
from sdp_dagster.backends.spark.warehouse.folders import read_json
from sdp_dagster.backends.spark.warehouse.stores import Stores
from sdp_dagster.errors import EngineError
from sdp_dagster.result import RepairResult
from sdp_runtime.spec import Expectation, Table

_FINISHERS: dict[str, Finisher] = {
    "erase": erase.finish,
    "names": names.finish,
    "replay": replay.finish,
    "rewind": rewind.finish,
}


class SparkRepairs:
    """Each repair first finishes one that was cut short."""

    def __init__(self, shop: Workshop, stores: Stores, log: Callable[[str], None]) -> None:
        self._shop, self._stores, self._log = shop, stores, log

    def failures(self, table: Table, rules: list[Expectation], malformed: bool, limit: int) -> RepairResult:
        with self._explained():
            return failures.failures(self._shop, table, rules, malformed, limit)

    def history(self, tables: Collection[str]) -> RepairResult:
        with self._explained():
            return rewind.history(self._shop, tables)

    def replay(self, tables: Collection[str]) -> RepairResult:
        with self._alone():
            return replay.replay(self._shop, tables)

    def rewind(self, tables: Collection[str], before: str, dry_run: bool) -> RepairResult:
        with self._alone():
            return rewind.rewind(self._shop, tables, before, dry_run)

    def erase(self, table: str, column: str, value: str, dry_run: bool) -> RepairResult:
        with self._alone():
            return erase.erase(self._shop, table, column, value, dry_run)

    def vacuum(self, days: float) -> RepairResult:
        with self._alone():
            return vacuum.vacuum(self._shop, days)

    def rename(self, old: str, new: str) -> RepairResult:
        with self._alone():
            return names.rename(self._shop, old, new)

    def drop(self, name: str, dry_run: bool) -> RepairResult:
        with self._alone():
            return names.drop(self._shop, name.lower(), dry_run)

    def finish(self) -> None:
        """For a run. It waits for a repair that is still at work."""
        if self._shop.warehouse.unfinished_repair.exists():
            with self._alone():
                pass

    @contextmanager
    def _alone(self) -> Iterator[None]:
        shop = self._shop
        if not shop.warehouse.internal.is_dir():
            raise EngineError(f"There is no warehouse at {shop.warehouse.root}.", "Materialize the project first.")
        driver = self._stores.one_driver(self._log, shop.context.cancellation.request)
        with driver, self._stores.repair_lock(), self._explained():
            if plan := read_json(shop.warehouse.unfinished_repair):
                self._log("Finishing a repair that was cut short.")
                with shop.locked(plan["tables"]):
                    shop.finish(_FINISHERS[plan["kind"]], plan)
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        self._shop.warehouse.check_format()
        try:
            yield
        except (PySparkException, Py4JJavaError, OSError) as error:
            has_begun = self._shop.warehouse.unfinished_repair.exists()
            fix = "The repair has begun, and the next run or repair finishes it." if has_begun else ""
            raise EngineError(without_secrets(describe(error)), fix) from error
