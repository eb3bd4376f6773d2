"""CDC from a snapshot: its difference from the table's current rows, in one merge."""

from datetime import datetime
from functools import reduce
from operator import and_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sdp_dagster.backends.spark.context import TableReport
from sdp_dagster.backends.spark.tables.merge import END, PRESENT, START, content, merge, narrowed, stored_columns
from sdp_dagster.backends.spark.tables.output import Output
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable, Txn
from sdp_dagster.errors import FULL_REFRESH, EngineError
from sdp_dagster.project.diagnostics import some
from sdp_runtime.flows.snapshots import SnapshotVersion
from sdp_runtime.flows.transform import column
from sdp_runtime.spec import Cdc
from sdp_runtime.spec.model import AUDIT_TIME
from sdp_runtime.spec.quoting import identifier


class SnapshotApplier:
    """Merges one snapshot into its table."""

    def __init__(self, cdc: Cdc, target: Output, report: TableReport, version: SnapshotVersion) -> None:
        self._cdc = cdc
        self._target = target
        self._report = report
        self._version = version

    def measures(self, _: DataFrame) -> dict[str, Column]:
        return {"null_keys": ~reduce(and_, (column(key).isNotNull() for key in self._cdc.keys))}

    def prepare(self, snapshot: DataFrame) -> DataFrame:
        """Makes the table ready, and returns the snapshot in its types."""
        rows, keys = versioned(self._cdc, snapshot, self._version), self._cdc.keys
        copies = snapshot.groupBy(*map(column, keys)).agg(F.count("*").alias("__sdp_copies"))
        if repeated := copies.where("__sdp_copies > 1").count():
            raise EngineError(
                f"A snapshot must have each key ({', '.join(keys)}) once, and {repeated} of its keys come more often. "
                "It wrote nothing.",
                f"Correct it, add to `keys`, or filter it (a table of SCD type 2 by `{END} IS NULL`).",
            )
        return self._target.admit(rows)

    def apply(self, rows: DataFrame, txn: Txn) -> None:
        cdc, target = self._cdc, self._target.delta(rows.sparkSession)
        if cdc.scd_type == 2:
            self._take_back(target)
        stored = target.read()
        names = narrowed(stored.columns, (), (START, END) if cdc.scd_type == 2 else ())
        if missing := narrowed(names, (), rows.columns):
            self._report.warn(f"A snapshot lacks {some(missing)}, so the current rows have NULL there.")
            self._report.stop_if_strict()
        filled = rows.withColumns({name: F.lit(None).cast(stored.schema[name].dataType) for name in missing})
        current = stored.where(F.col(END).isNull()) if cdc.scd_type == 2 else stored
        old, new = (
            frame.select(F.struct(*map(column, stored.columns)).alias(side))
            for side, frame in (("old", current), ("new", filled))
        )
        same_key = reduce(and_, (F.expr(f"old.{k} <=> new.{k}") for k in map(identifier, cdc.keys)))
        # A later time alone is no change.
        compared = narrowed(names, (), (AUDIT_TIME,) if self._target.spec.audit else ())
        pairs = old.join(new, same_key, "full").where(f"old IS NULL OR new IS NULL OR {_differ(compared)}")
        if cdc.scd_type == 1:
            outcomes = [F.coalesce("new", "old").withField(PRESENT, F.col("new").isNotNull())]
        else:
            outcomes = self._versions(names, stored.schema[START].dataType.simpleString())
        rebuilt = pairs.select(F.explode(F.array_compact(F.array(*outcomes))).alias("row")).select("row.*")
        merge(target, cdc, rebuilt, self._report)

    def _take_back(self, target: DeltaTable) -> None:
        """After a killed run a snapshot comes again, perhaps corrected. The history that it wrote is undone first."""
        stored, version = target.read(), _literal(self._version)
        written = stored.where((F.col(START) >= version) | (F.col(END) >= version))
        if not written.isEmpty():
            if not written.where((F.col(START) > version) | (F.col(END) > version)).isEmpty():
                raise EngineError(
                    f"The table at {target.path} is newer than its checkpoints: it has history after {self._version}.",
                    f"Restore the warehouse's _sdp folder from the table's backup, or run {FULL_REFRESH}.",
                )
            undone = {END: F.lit(None).cast(stored.schema[END].dataType), PRESENT: F.col(START) != version}
            merge(target, self._cdc, written.withColumns(undone), TableReport())

    def _versions(self, names: list[str], version_type: str) -> list[Column]:
        """What becomes of a key's current version, and the one that follows it. Either may be NULL."""
        cdc, old, new = self._cdc, F.col("old"), F.col("new")
        version = _literal(self._version).cast(version_type)
        tracked = narrowed(names, cdc.track_history_column_list, cdc.track_history_except_column_list)
        in_place = old.isNotNull() & new.isNotNull() & ~F.expr(_differ(tracked))
        return [
            F.when(in_place, new.withField(START, old[START]).withField(PRESENT, F.lit(True))).otherwise(
                old.withField(END, version).withField(PRESENT, F.lit(True))
            ),
            F.when(~in_place, new.withField(PRESENT, F.lit(True))),
        ]


def versioned(cdc: Cdc, snapshot: DataFrame, version: SnapshotVersion) -> DataFrame:
    """With the columns of the table."""
    interval = [_literal(version).alias(START), F.when(F.lit(False), _literal(version)).alias(END)]
    return snapshot.select(
        *map(column, stored_columns(cdc, snapshot.columns)), *(interval if cdc.scd_type == 2 else ())
    )


def _literal(version: SnapshotVersion) -> Column:
    if isinstance(version, datetime):
        # PySpark would read one without a zone in the machine's, not in the project's.
        return F.lit(version.isoformat()).cast("timestamp")
    return F.lit(version).cast("bigint") if isinstance(version, int) else F.lit(version)


def _differ(names: list[str]) -> str:
    return f"{content(names, 'old.')} <> {content(names, 'new.')}"
