"""Removes the rows of one key from a table and those below it, so that no byte of them is left in the warehouse."""

import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from sdp_dagster.backends.spark.context import TableReport
from sdp_dagster.backends.spark.errors import describe
from sdp_dagster.backends.spark.repair import streams
from sdp_dagster.backends.spark.repair.keys import Keys, keys_in
from sdp_dagster.backends.spark.repair.workshop import Workshop
from sdp_dagster.backends.spark.secrets import scrubbed
from sdp_dagster.backends.spark.sources.previews import Previews
from sdp_dagster.backends.spark.tables.samples import Samples
from sdp_dagster.backends.spark.warehouse.delta.log import last_commit, version_of
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable
from sdp_dagster.backends.spark.warehouse.delta.versions import free_before
from sdp_dagster.backends.spark.warehouse.erasures import Erasure, is_erased, is_mentioned, record
from sdp_dagster.backends.spark.warehouse.points import STAGED, Points, contents
from sdp_dagster.backends.spark.warehouse.state import TableState
from sdp_dagster.backends.spark.warehouse.storage import remove_tree
from sdp_dagster.errors import EngineError
from sdp_dagster.project.diagnostics import closest, some
from sdp_dagster.project.lineage.tables import source_name
from sdp_dagster.result import RepairResult
from sdp_runtime.spec.codec import decode, encode

_APPEND_ONLY = "delta.appendOnly"


def erase(shop: Workshop, name: str, column: str, value: str, dry_run: bool) -> RepairResult:
    root = shop.registry.tables[name].owner
    owners = shop.below([root])
    with shop.locked(owners):
        spark = shop.spark()
        for owner in () if dry_run else owners:
            _settle(shop, owner)
        states = {owner: state for owner in owners if (state := shop.store(owner).load())}
        paths = {n: p for s in states.values() for n in s.outputs if last_commit(p := shop.location(s, n))}
        schemas = {n: DeltaTable(spark, path).read().schema for n, path in paths.items()}
        _check_key(root, schemas.get(root), column)
        known = {owner: states.get(owner) or TableState() for owner in owners}
        (keys, lost), salt = _keys(shop, spark, known, schemas, column, value), uuid.uuid4().hex
        erasures = {
            owner: [Erasure.of(key, each, salt) for key, values in keys[owner].items() for each in sorted(values)]
            for owner in owners
        }
        frames = {
            n: (o, DeltaTable(spark, paths[n]).read()) for o, s in states.items() for n in s.outputs if n in paths
        }
        counts = {n: rows.where(is_erased(erasures[o], rows.columns)).count() for n, (o, rows) in frames.items()}
        unreached = [*lost, *_unreached(shop, owners, states, keys)]
        if not dry_run:
            shop.carry_out(finish, owners, order=owners, erasures=encode(erasures))
    facts = {"tables": [{"name": n, "rows": rows} for n, rows in counts.items()], "unreached": unreached}
    return RepairResult(facts, (f"After this, {some(owners)} cannot be rewound to any earlier run.", *unreached))


def _settle(shop: Workshop, owner: str) -> None:
    """No version of it will be left for a stream that is behind, and no half-written batch may hold the rows."""
    store = shop.store(owner)
    if (state := store.load()) and (
        store.refresh_request(state) or any(store.generation_folder(state).glob("outbox-*"))
    ):
        streams.run(shop, owner)
    state = store.load()
    for name, output in state.outputs.items() if state else ():
        streams.catch_up(shop, shop.location(state, name), output.delta_id)


def _keys(
    shop: Workshop,
    spark: SparkSession,
    states: dict[str, TableState],
    schemas: dict[str, StructType],
    column: str,
    value: str,
) -> tuple[dict[str, Keys], list[str]]:
    """Takes parents first. Also says which tables the key does not reach."""
    found, lost, unclean = dict[str, Keys](), list[str](), set[str]()
    for owner, state in states.items():
        table, keys = shop.registry.tables[owner], Keys() if found else {column.lower(): {value}}
        previews = Previews(shop.context, spark, table, state, schemas, TableReport())
        stored = {field.name.lower(): field for field in schemas.get(owner, ())}
        reasons = []
        for flow in (f for f in table.flows if any(source.table in found for source in f.sources)):
            try:
                carried, is_whole = keys_in(flow, previews, found, stored)
            except Exception as error:
                reasons.append(f"The key cannot be followed into {owner}: {scrubbed(describe(error), table)}")
                continue
            keys |= {name: values | keys.get(name, set()) for name, values in carried.items()}
            if not carried.keys() & stored:
                reasons.append(f"{owner} has lost the key, so its rows stay.")
            elif not is_whole or unclean.intersection(table.upstream):
                reasons.append(f"{owner} has lost the key of some of what it reads, so those rows stay.")
        unclean |= {owner, table.quarantine or owner} if reasons else set()
        # A view is computed again.
        lost += dict.fromkeys(reasons) if stored and not table.is_view else ()
        for name in keys.keys() & stored:
            # As the column's type spells them: 7 for 007.
            spelt = (F.lit(each).try_cast(stored[name].dataType).cast("string") for each in keys[name])
            keys[name] |= set(spark.range(1).select(*spelt).collect()[0]) - {None}
        found |= dict.fromkeys(filter(None, (owner, table.quarantine)), keys)
    return found, lost


def _check_key(root: str, schema: StructType | None, column: str) -> None:
    if schema is None:
        raise EngineError(f"{root} has not been built.", "There is nothing to erase.")
    if column.lower() not in map(str.lower, schema.names):
        near = closest(column, schema.names)
        fix = f"Did you mean {near}?" if near else f"It has: {some(schema.names, 30)}."
        raise EngineError(f"{root} has no column {column}.", fix)


def _unreached(
    shop: Workshop, owners: list[str], states: dict[str, TableState], keys: dict[str, Keys]
) -> Iterator[str]:
    tables = shop.registry.tables
    for source in tables[owners[0]].sources:
        yield f"The source {source_name(source)} of {owners[0]} is not changed."
    for table in (tables[owner] for owner in owners):
        if keys[table.name].keys() & set(map(str.lower, table.partition_columns)):
            yield f"{table.name} is partitioned by the key, so its log and folders still name it."
        if any(flow.has_state for flow in table.flows):
            yield f"The state of {table.name} may still hold the key. It needs a full refresh, and then a `vacuum`."
        for sink in table.sinks:
            yield f"The sink {sink.name} of {table.name} keeps what it has received."
    for name, output in (pair for state in states.values() for pair in state.outputs.items()):
        for reader in (reader for reader in streams.readers(shop, output.delta_id) if reader not in tables):
            yield f"{reader} has read {name} and is not in these files. It keeps its rows, and cannot read on."
    if (shop.warehouse.internal / "replaced").exists():
        yield f"{shop.warehouse.internal / 'replaced'} holds replaced tables until a `vacuum`."
    yield "Dagster's own storage keeps the previews and warnings of earlier runs."


def finish(shop: Workshop, plan: dict[str, Any]) -> None:
    spark = shop.spark()
    for owner in plan["order"]:
        store, erasures = shop.store(owner), [decode(Erasure, each) for each in plan["erasures"][owner]]
        record(store, erasures)
        table = shop.registry.tables.get(owner)
        if table and table.is_view and store.load():
            streams.run(shop, owner)
        if state := store.load():
            _erase_from(shop, spark, owner, state, erasures)
    # Spark's CSV parser may have quoted a record there.
    if (log := shop.warehouse.internal / "spark.log").exists():
        log.write_bytes(b"")


def _erase_from(shop: Workshop, spark: SparkSession, owner: str, state: TableState, erasures: list[Erasure]) -> None:
    store = shop.store(owner)
    generation = store.generation_folder(state)
    Points(store).forget(time.time())
    for folder in (folder for folder in store.folder.glob("g-*") if folder != generation):
        remove_tree(folder)
    for name in contents(generation)[1]:
        log = DeltaTable(spark, generation / name)
        if last_commit(log.path) and name.endswith(STAGED):
            free_before(spark, log.path, version_of(log.path) + 1, 0, time.time() + 60)
        elif last_commit(log.path):
            is_cdc = log.path == store.cdc_log(state)
            _purge(
                shop,
                spark,
                log,
                is_erased(erasures, log.read().columns) if is_cdc else is_mentioned(erasures, F.col("record")),
            )
    samples = Samples(generation)
    if kept := samples.load():
        samples.save({key: [row for row in rows if not _has_key(row, erasures)] for key, rows in kept.items()})
    state.file_warnings = [text.partition("such as")[0].rstrip(" ,(") for text in state.file_warnings]
    state.unreported_warnings = []
    for name, output in state.outputs.items():
        table = DeltaTable(spark, shop.location(state, name))
        if last_commit(table.path):
            _purge(shop, spark, table, is_erased(erasures, table.read().columns))
            # The commits that a count would start from are gone.
            facts = output.facts
            output.facts = facts and replace(facts, version=version_of(table.path), total_rows=table.read().count())
            streams.restart(shop, output.delta_id, version_of(table.path))
    store.save(state)


def _purge(shop: Workshop, spark: SparkSession, table: DeltaTable, condition: Column) -> None:
    """Deletes the rows, and then every version before, with its statistics."""
    is_append_only = table.detail().properties.get(_APPEND_ONLY, "").lower() == "true"
    if is_append_only:
        table.set_properties({_APPEND_ONLY: "false"})
    table.delete(condition)
    if is_append_only:
        table.set_properties({_APPEND_ONLY: "true"})
    table.mark()
    table.checkpoint()
    table.mark()
    free_before(spark, table.path, version_of(table.path), version_of(table.path), time.time() + 60)
    shop.logs_were_edited()


def _has_key(row: str, erasures: list[Erasure]) -> bool:
    values = {name.lower(): value for name, value in json.loads(row, parse_float=str, parse_int=str).items()}
    return any(
        each.is_in_text(row if values.get(each.column) is None else str(values[each.column])) for each in erasures
    )
