"""`rename` and `drop`: what becomes of a table, or a column, whose name has left the files."""

from typing import Any

from pyspark.sql import functions as F

from sdp_dagster.backends.spark.repair import streams
from sdp_dagster.backends.spark.repair.workshop import Workshop
from sdp_dagster.backends.spark.schemas import find
from sdp_dagster.backends.spark.warehouse.delta.log import last_commit, version_of
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable
from sdp_dagster.backends.spark.warehouse.delta.versions import cut_after
from sdp_dagster.backends.spark.warehouse.erasures import Erasure, erasures_of, record
from sdp_dagster.backends.spark.warehouse.points import Points
from sdp_dagster.backends.spark.warehouse.state import TableState
from sdp_dagster.backends.spark.warehouse.storage import AnyPath, files_below, move_table, remove_tree
from sdp_dagster.errors import EngineError
from sdp_dagster.project.diagnostics import closest, some
from sdp_dagster.result import RepairResult
from sdp_runtime.flows.transform import column
from sdp_runtime.spec.codec import decode, encode

# The members of a stored state that hold a table's name.
_NAMING = ("name", "table", "quarantine", "quarantine_of")
_LOCK = "run.lock"


def _owner_of(shop: Workshop, name: str) -> tuple[str, TableState]:
    """Of a table that has left the files."""
    if name in shop.registry.tables:
        raise EngineError(f"{name} is still in the files.", "Rename or remove it there first.")
    if shop.registry.project.single_file:
        raise EngineError(f"One file does not show whether {name} has left the project.", "Give the project's folder.")
    states = shop.states()
    if found := next(((owner, state) for owner, state in states.items() if name in state.outputs), None):
        return found
    near = closest(name, (n for state in states.values() for n in state.outputs if n not in shop.registry.tables))
    raise EngineError(f"The warehouse has no table {name}.", f"Did you mean {near}?" if near else "See `plan`.")


def drop(shop: Workshop, name: str, dry_run: bool) -> RepairResult:
    owner, state = _owner_of(shop, name)
    names, tables = list(state.outputs) if name == owner else [name], shop.registry.tables
    if users := [table.name for table in tables.values() if table.name in names or set(names) & set(table.upstream)]:
        raise EngineError(f"{some(users)} still needs {name}.", "Change that first, or use `rename`.")
    outside = [n for n in names if state.outputs[n].external_path]
    notes = [f"{n} is outside the warehouse, so its files stay at {shop.location(state, n)}." for n in outside]
    with shop.locked([owner]):
        if not dry_run:
            shop.carry_out(finish, [owner], dropped=names, owner=owner)
    return RepairResult({"tables": [{"name": n} for n in names]}, ("This cannot be undone.", *notes))


def rename(shop: Workshop, old: str, new: str) -> RepairResult:
    tables = shop.registry.tables
    if (table := next((n for n in tables if old.lower().startswith(f"{n}.")), None)) and new.lower() not in tables:
        return _rename_column(
            shop, table, old[len(table) + 1 :], new[len(table) + 1 :] if new.lower().startswith(f"{table}.") else new
        )
    old, new = old.lower(), new.lower()
    owner, _ = _owner_of(shop, old)
    if new not in tables or (old == owner) != (not tables[new].quarantine_of):
        raise EngineError(f"The files define no table {new} of the same kind as {old}.", "Write the new name there.")
    touched = [*shop.states(), tables[new].owner]
    with shop.locked(touched):
        if last_commit(shop.warehouse.table_path(new)):
            fix = "Undo its first run with `rewind`, which removes it, and rename then."
            raise EngineError(f"{new} has been built already.", fix)
        shop.carry_out(finish, touched, old=old, new=new, is_owner=old == owner)
    return RepairResult({"tables": [{"name": new}]})


def _rename_column(shop: Workshop, name: str, old: str, new: str) -> RepairResult:
    owner = shop.registry.tables[name].owner
    with shop.locked(shop.below([owner])):
        state = shop.store(owner).load()
        path = shop.location(state, name)
        if not state or not last_commit(path) or not find(DeltaTable(shop.spark(), path).read().schema, old):
            raise EngineError(f"The table {name} has no column {old}.", "Write TABLE.OLD_COLUMN TABLE.NEW_COLUMN.")
        applied = state.outputs[name].applied
        fixed = (
            (*applied.partition_columns, *applied.cluster_by, *(applied.cdc.keys if applied.cdc else ()))
            if applied
            else ()
        )
        if old.lower() in map(str.lower, fixed):
            raise EngineError(f"{name} is keyed or laid out by {old}.", "Only a full refresh can rename it.")
        if old.lower() in shop.registry.columns[name]:
            raise EngineError(f"The files still give {name} the column {old}.", "Rename it there first.")
        for each, output in state.outputs.items():
            streams.catch_up(shop, shop.location(state, each), output.delta_id)
        readers = (reader for output in state.outputs.values() for reader in streams.readers(shop, output.delta_id))
        touched = {owner, *readers} & shop.registry.tables.keys()
        for each in touched:
            shop.point(each)
        shop.carry_out(finish, touched, owner=owner, columns=[old, new])
    return RepairResult({"tables": [{"name": each} for each in state.outputs]})


def finish(shop: Workshop, plan: dict[str, Any]) -> None:
    if "dropped" in plan:
        _finish_drop(shop, plan["owner"], plan["dropped"])
    elif "columns" in plan:
        _finish_column(shop, plan["owner"], *plan["columns"])
    else:
        _finish_rename(shop, plan["old"], plan["new"], plan["is_owner"])
    shop.logs_were_edited()


def _finish_drop(shop: Workshop, owner: str, names: list[str]) -> None:
    store = shop.store(owner)
    for name in names:
        cut_after(shop.warehouse.table_path(name), None)
    if owner in names:
        remove_tree(store.folder / "points", ignore_errors=True)
        store.withdraw_refresh()
        store.clear()
    elif state := store.load():
        Points(store).forget(float("inf"))
        state.outputs = {name: output for name, output in state.outputs.items() if name not in names}
        store.save(state)


def _finish_rename(shop: Workshop, old: str, new: str, is_owner: bool) -> None:
    _move(shop.warehouse.table_path(old), shop.warehouse.table_path(new))
    source, target = shop.store(old).folder, shop.store(new).folder
    files, folders = files_below(source) if is_owner else ([], [])
    for name in folders:
        _move(source / name, target / name)
    for name in (name for name in files if name != _LOCK):
        target.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes((source / name).read_bytes())
        (source / name).unlink(missing_ok=True)

    def renamed(owner: str, stored: dict[str, Any]) -> dict[str, Any]:
        first_name = {"first_name": stored.get("first_name") or old} if owner == new else {}
        return dict(_renamed(stored, old, new)) | first_name

    for owner, state in shop.states().items():
        store = shop.store(owner)
        if (stored := renamed(owner, encode(state))) != encode(state):
            for point in Points(store).all():
                point.state = point.state and renamed(owner, point.state)
                point.tables, point.rows_written = _renamed([point.tables, point.rows_written], old, new)
                Points(store).save(point)
            store.save(decode(TableState, stored))


def _move(source: AnyPath, target: AnyPath) -> None:
    if any(source.glob("*")):
        # Locally a folder would move into an empty one.
        if not any(target.glob("*")):
            remove_tree(target, ignore_errors=True)
        move_table(source, target)


def _renamed(value: Any, old: str, new: str) -> Any:
    if isinstance(value, list):
        return [_renamed(item, old, new) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        new if key == old else key: new if key in _NAMING and item == old else _renamed(item, old, new)
        for key, item in value.items()
    }


def _finish_column(shop: Workshop, owner: str, old: str, new: str) -> None:
    store, spark = shop.store(owner), shop.spark()
    state = store.load()
    assert state is not None
    erased = (each for each in erasures_of(store) if each.column.lower() == old.lower())
    record(store, [Erasure(new.lower(), each.salt, each.digest, each.length) for each in erased])
    for name, path in {**{n: shop.location(state, n) for n in state.outputs}, "": store.cdc_log(state)}.items():
        table, output = DeltaTable(spark, path), state.outputs.get(name)
        if not last_commit(path):
            continue
        rows = table.read()
        if (field := find(rows.schema, old)) is not None:
            twin = find(rows.schema, new)
            value = F.coalesce(column(new), column(old).cast(twin.dataType)) if twin else column(old)
            others = (f for f in rows.schema if f != twin)
            table.reshape(rows.select(*(value.alias(new) if f == field else column(f.name) for f in others)))
        if output:
            if output.applied and output.applied.cluster_by:
                table.set_clustering(output.applied.cluster_by)
            table.mark()
            streams.restart(shop, output.delta_id, version_of(path))
