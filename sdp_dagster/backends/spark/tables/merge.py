"""Brings a table's rows to what CDC or a snapshot has worked out for them."""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from sdp_dagster.backends.spark.context import TableReport
from sdp_dagster.backends.spark.warehouse.delta.log import file_count
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable, temp_view
from sdp_dagster.errors import EngineError
from sdp_runtime.spec import Cdc
from sdp_runtime.spec.quoting import identifier, identifiers, literal

START, END = "__START_AT", "__END_AT"
# Whether a rebuilt row belongs in the table, or must not be there.
PRESENT = "__sdp_present"
_MICROS = "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"


def merge(target: DeltaTable, cdc: Cdc, rebuilt: DataFrame, report: TableReport, has_nulls: bool = True) -> None:
    """Needs no transaction id: merging the same rebuilt rows twice changes nothing.

    `has_nulls` says whether a key or start may be NULL, which makes the join slower.
    """
    equals = "<=>" if has_nulls else "="
    names = [name for name in rebuilt.columns if name != PRESENT]
    if file_count(target.path) == 0:
        # A merge would join, and hold, all rows of a first load. A replay finds the table filled.
        target.append(rebuilt.where(PRESENT).drop(PRESENT), None)
        report.counts.update(rows_written=target.count(), rows_deleted=0)
        return
    identity = [*cdc.keys, START] if cdc.scd_type == 2 else cdc.keys
    quoted = [identifier(name) for name in names]
    with temp_view(rebuilt) as view:
        outcome = rebuilt.sparkSession.sql(
            f"MERGE INTO {target.sql_name} t USING {view} s "
            f"ON {' AND '.join(f't.{k} {equals} s.{k}' for k in map(identifier, identity))} "
            f"WHEN MATCHED AND NOT s.{PRESENT} THEN DELETE "
            # Without the CASE, Delta would make text of every row that it only copies.
            f"WHEN MATCHED AND CASE WHEN s.{PRESENT} THEN {content(names, 't.')} <> {content(names, 's.')} END "
            f"THEN UPDATE SET {', '.join(f't.{c} = s.{c}' for c in quoted)} "
            f"WHEN NOT MATCHED AND s.{PRESENT} "
            f"THEN INSERT ({identifiers(names)}) VALUES ({', '.join(f's.{c}' for c in quoted)})"
        ).collect()[0]
    report.counts["rows_written"] += outcome.num_inserted_rows + outcome.num_updated_rows
    report.counts["rows_deleted"] += outcome.num_deleted_rows


def content(names: Sequence[str], qualifier: str = "") -> str:
    """SQL for the columns as text: maps then compare, and a new column of NULLs changes nothing."""
    pairs = ", ".join(f"{literal(n.lower())}, {qualifier}{identifier(n)}" for n in sorted(names, key=str.lower))
    formats = f"'timestampFormat', {literal(_MICROS)}, 'timestampNTZFormat', {literal(_MICROS)}"
    return f"to_json(named_struct({pairs}), map({formats}, 'timeZone', 'UTC', 'ignoreNullFields', 'true'))"


def narrowed(names: Sequence[str], only: Sequence[str], without: Sequence[str]) -> list[str]:
    wanted, unwanted = {n.lower() for n in only}, {n.lower() for n in without}
    return [n for n in names if (not wanted or n.lower() in wanted) and n.lower() not in unwanted]


def stored_columns(cdc: Cdc, names: Sequence[str]) -> list[str]:
    """Of a flow's columns, those that the table gets."""
    for setting in ("track_history", "track_history_except", "ignore_null_updates", "ignore_null_updates_except"):
        _require(names, getattr(cdc, f"{setting}_column_list"), f"{setting}_column_list")
    _require(names, cdc.column_list + cdc.except_column_list, "the column list")
    stored = narrowed(names, cdc.column_list, cdc.except_column_list)
    _require(stored, cdc.keys, "keys")
    if cdc.scd_type == 2 and (taken := narrowed(stored, (START, END), ())):
        raise EngineError(
            f"Its rows have {' and '.join(taken)}, which SCD type 2 adds itself.",
            f"Leave them out, as in `* EXCEPT ({START}, {END})`.",
        )
    return stored


def _require(names: Sequence[str], listed: Sequence[str], setting: str) -> None:
    if missing := narrowed(listed, (), names):
        raise EngineError(
            f"The CDC block names {', '.join(missing)} in {setting}, and its rows have no such column.",
            f"They have: {', '.join(names)}.",
        )
