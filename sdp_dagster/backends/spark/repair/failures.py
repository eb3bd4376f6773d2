"""The rows that broke a table's rules, and its malformed records."""

from collections.abc import Iterator

from pyspark.sql import functions as F

from sdp_dagster.backends.failing_rows import MALFORMED, failing_rows
from sdp_dagster.backends.spark.json_paths import for_spark
from sdp_dagster.backends.spark.repair.workshop import Workshop
from sdp_dagster.backends.spark.tables.samples import MOST, Samples, as_json
from sdp_dagster.backends.spark.tables.writer import is_sampled
from sdp_dagster.backends.spark.warehouse.delta.log import last_commit
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable
from sdp_dagster.backends.spark.warehouse.points import contents
from sdp_dagster.backends.spark.warehouse.state import TableState, rule_key
from sdp_dagster.errors import EngineError
from sdp_dagster.result import RepairResult
from sdp_runtime.spec import Expectation, Table


def failures(shop: Workshop, table: Table, rules: list[Expectation], malformed: bool, limit: int) -> RepairResult:
    """Each row is JSON text."""
    state = shop.store(table.name).load()
    if state is None:
        raise EngineError(f"{table.name} has not run yet.", "Materialize it first.")
    generation = shop.store(table.name).generation_folder(state)
    samples, rows, notes = Samples(generation).load(), [], []
    for rule in rules:
        found = samples.get(rule_key(rule), []) if is_sampled(table, rule) else _stored(shop, table, state, rule, limit)
        rows += [{"check": rule.check, "row": row} for row in found[:limit]]
        count = state.violation.get(rule_key(rule)) or state.counts.get(rule_key(rule))
        if is_sampled(table, rule) and count and count.failed > len(found):
            notes.append(f"{rule.check}: {count} A run keeps up to {MOST} of them, and {len(found)} were kept.")
        if not is_sampled(table, rule) and (stopped := state.violation.get(rule_key(rule))) and stopped.failed:
            notes.append(f"{rule.check}: {stopped} A fail rule stopped that batch, so they are not shown yet.")
    if malformed:
        rows += [{"check": MALFORMED, "row": row} for row in _malformed(shop, state, table, limit)]
    return RepairResult({"rows": rows}, tuple(notes))


def _stored(shop: Workshop, table: Table, state: TableState, rule: Expectation, limit: int) -> list[str]:
    name, condition = failing_rows(table, rule)
    if not last_commit(path := shop.location(state, name)):
        return []
    rows = DeltaTable(shop.spark(), path).read()
    return as_json(rows.where(for_spark(condition, rows)), limit)


def _malformed(shop: Workshop, state: TableState, table: Table, limit: int) -> Iterator[str]:
    generation = shop.store(table.name).generation_folder(state)
    for name in contents(generation)[1]:
        if name.endswith("/malformed") and "/sink-" not in name and last_commit(generation / name):
            yield from as_json(DeltaTable(shop.spark(), generation / name).read().orderBy(F.desc("read_at")), limit)
