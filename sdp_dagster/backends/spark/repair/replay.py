"""Moves the quarantined rows that pass today's rules into their table."""

import uuid
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sdp_dagster.backends.spark.context import TableReport
from sdp_dagster.backends.spark.repair import streams
from sdp_dagster.backends.spark.repair.workshop import Workshop
from sdp_dagster.backends.spark.tables.merge import content
from sdp_dagster.backends.spark.tables.output import Output
from sdp_dagster.backends.spark.tables.run import check_edits
from sdp_dagster.backends.spark.tables.writer import FlowWriter, apply_rules
from sdp_dagster.backends.spark.warehouse.delta.log import last_commit, version_of
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable, Txn
from sdp_dagster.backends.spark.warehouse.points import Points
from sdp_dagster.backends.spark.warehouse.state import TableState
from sdp_dagster.backends.spark.warehouse.storage import remove_tree
from sdp_dagster.errors import EngineError
from sdp_dagster.result import RepairResult
from sdp_runtime.flows.rules import Rules
from sdp_runtime.flows.transform import column
from sdp_runtime.spec import Flow, Table
from sdp_runtime.spec.codec import decode, encode

_PASSES = "__sdp_passes"


def replay(shop: Workshop, names: Collection[str]) -> RepairResult:
    tables, notes = [], []
    for owner in dict.fromkeys(shop.registry.tables[name].owner for name in names):
        with shop.locked(shop.below([owner])):
            state = shop.store(owner).load()
            # It may have left the files with the last quarantine rule.
            name = shop.registry.tables[owner].quarantine or next(
                (n for n in (state.outputs if state else ()) if n != owner), None
            )
            if state and name and last_commit(shop.location(state, name)):
                tables.append({"name": owner, **_replay(shop, shop.registry.tables[owner], name, state)})
            elif name or len(names) == 1:
                notes.append(f"{owner} has no quarantine table with rows.")
    return RepairResult({"tables": tables}, tuple(notes))


def _flow(table: Table) -> Flow:
    """Quarantined rows have had their select and their hook."""
    flow = next((flow for flow in table.flows if flow.is_input), table.flows[0])
    return replace(flow, primary=True, select=(), where=(), query=None, transform=None)


def _replay(shop: Workshop, table: Table, name: str, state: TableState) -> dict[str, int]:
    store, path = shop.store(table.name), shop.location(state, name)
    check_edits(shop.context, [table], state, resetting=False)
    staged = store.folder / "replay"
    remove_tree(staged, ignore_errors=True)
    if store.refresh_request(state) or any(store.generation_folder(state).glob("outbox-*")):
        raise EngineError(f"The last run of {table.name} was cut short.", "Materialize it, and try again.")
    spark, delta_id = shop.spark(), state.outputs[name].delta_id
    stored = DeltaTable(spark, path).read()
    rules = Rules(table, _flow(table))
    judged = apply_rules(stored, rules)
    breaks = [rules.verdict(rule).eqNullSafe(True) for rule in rules.expectations if rule.action == "fail"]
    passes = rules.is_kept() & ~rules.is_quarantined() & ~F.array_contains(F.array(F.lit(False), *breaks), True)
    rows = rules.with_errors(judged.withColumn(_PASSES, passes))
    counts = {row[0]: row[1] for row in rows.groupBy(_PASSES).count().collect()}
    if counts.get(True):
        streams.catch_up(shop, path, delta_id)
        touched = {table.name, *streams.readers(shop, delta_id)} & shop.registry.tables.keys()
        points = {owner: shop.point(owner) for owner in touched}
        points[table.name].rows_written = {table.name: counts[True], name: 0}
        Points(store).save(points[table.name])
        # The verdicts are kept, so that a repair which is finished later goes by the same ones.
        shop.logs_were_edited()
        DeltaTable(spark, staged).replace(rows.select(*map(column, stored.columns), _PASSES), filled=True)
        shop.carry_out(finish, touched, spec=encode(table), quarantine=name, id=uuid.uuid4().hex)
    return {"replayed": counts.get(True, 0), "remaining": counts.get(False, 0)}


def finish(shop: Workshop, plan: dict[str, Any]) -> None:
    table, name, txn = decode(Table, plan["spec"]), plan["quarantine"], Txn(f"sdp-replay/{plan['id']}", 0)
    store, spark = shop.store(table.name), shop.spark()
    state = store.load()
    assert state is not None
    staged = store.folder / "replay"
    quarantine = DeltaTable(spark, shop.location(state, name))
    # It is written last, and the staged rows may be half removed by then.
    if not quarantine.holds(txn):
        rows = DeltaTable(spark, staged).read()
        main = Output(shop.context, table, state.outputs[table.name], lambda: store.save(state), TableReport())
        passed = rows.where(_PASSES).drop(_PASSES, "_errors", *(audit.name for audit in table.audit))
        if "_errors" not in rows.columns and not table.cdc:
            passed = _not_yet_in(passed, main.delta(spark).read())
        writer = FlowWriter(_flow(table), main, None, store.cdc_log(state), TableReport(), lambda *_: None)
        writer.write(passed, txn)
        store.save(state)
        quarantine.overwrite(rows.where(~F.col(_PASSES)).drop(_PASSES), txn)
    if streams.readers(shop, state.outputs[name].delta_id):
        quarantine.mark()
        streams.restart(shop, state.outputs[name].delta_id, version_of(quarantine.path))
    remove_tree(staged, ignore_errors=True)
    shop.logs_were_edited()


def _not_yet_in(rows: DataFrame, table: DataFrame) -> DataFrame:
    """SDP-META's original rules copy a row, so the table has it unless a drop rule took it."""
    text = F.expr(content([name for name in rows.columns if name in table.columns])).alias("__sdp_text")
    return rows.select("*", text).join(table.select(text), "__sdp_text", "left_anti").drop("__sdp_text")
