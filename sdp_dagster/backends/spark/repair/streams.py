"""The streams that read a table: how far they are, and how they go on after a repair has rewritten it."""

import json
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from sdp_dagster.backends.spark.repair.workshop import Workshop
from sdp_dagster.backends.spark.tables.run import TableRun
from sdp_dagster.backends.spark.warehouse.delta.log import last_change
from sdp_dagster.backends.spark.warehouse.delta.versions import number
from sdp_dagster.backends.spark.warehouse.folders import write_json
from sdp_dagster.backends.spark.warehouse.points import Point, contents
from sdp_dagster.backends.spark.warehouse.state import FlowState, TableState
from sdp_dagster.backends.spark.warehouse.storage import AnyPath, remove_tree
from sdp_dagster.errors import EngineError


def flows_from(state: TableState | None, delta_id: str | None) -> Iterator[tuple[str, FlowState]]:
    """A table's flows and sinks that stream from another, with their keys."""
    return ((key, f) for key, f in (state.flows.items() if state else ()) if f.source_id == delta_id and not f.done)


def position(flow: FlowState, key: str, names: Mapping[str, object], read: Callable[[str], str]) -> tuple[int, int]:
    """The oldest versions whose data, and whose commits, a stream may still ask for.

    Spark plans its last batch once more at each start, which takes commits and no data.
    """

    def batches(log: str) -> list[int]:
        folder = f"checkpoints/{key}/stream/{log}/"
        return [int(name.removeprefix(folder)) for name in names if name.removeprefix(folder).isdigit()]

    def version(batch: int) -> int:
        if batch < 0 and (flow.first_version is not None or flow.from_first_commit or not planned):
            return flow.first_version or 0
        offset = json.loads(read(f"checkpoints/{key}/stream/offsets/{max(batch, 0)}").splitlines()[-1])
        # A first batch that is a snapshot may end just after its version.
        return max(int(offset["reservoirVersion"]) - (batch < 0), 0)

    planned, done = batches("offsets"), max(batches("commits"), default=-1)
    return version(done), version(done - 1 if done >= 0 else done)


def positions_now(shop: Workshop, owner: str, state: TableState, delta_id: str | None) -> list[tuple[int, int]]:
    generation, flows = shop.store(owner).generation_folder(state), list(flows_from(state, delta_id))
    names = dict.fromkeys(contents(generation)[0]) if flows else {}
    return [position(flow, key, names, lambda name: (generation / name).read_bytes().decode()) for key, flow in flows]


def positions_at(point: Point, delta_id: str | None) -> list[tuple[int, int]]:
    flows = flows_from(point.before, delta_id)
    return [position(flow, key, point.files, point.files.__getitem__) for key, flow in flows]


def readers(shop: Workshop, delta_id: str | None) -> list[str]:
    return [owner for owner, state in shop.states().items() if delta_id and any(flows_from(state, delta_id))]


def catch_up(shop: Workshop, path: AnyPath, delta_id: str | None) -> None:
    """Runs the tables that have not read all of this one, since they will go on after its rewriting."""
    for owner in (owner for owner in readers(shop, delta_id) if owner in shop.registry.tables):
        state = shop.store(owner).load()
        assert state is not None
        has_all = all(data > number(last_change(path)) for data, _ in positions_now(shop, owner, state, delta_id))
        if not has_all or state.fingerprint is None:
            run(shop, owner)


def run(shop: Workshop, owner: str) -> None:
    result = TableRun(shop.context, shop.registry.tables[owner]).run()[0]
    if error := result.error or next((sink.error for sink in result.sinks if sink.error), None):
        raise EngineError(f"{owner} has to be up to date for this, and failed: {error}", "Correct that, and try again.")


def restart(shop: Workshop, delta_id: str | None, version: int) -> None:
    """Gives the project's streams from a table new checkpoints, which begin at this version."""
    for owner in (owner for owner in readers(shop, delta_id) if owner in shop.registry.tables):
        store = shop.store(owner)
        state = store.load()
        assert state is not None
        for key, flow in list(flows_from(state, delta_id)):
            # Batches count from 0 again, so they need a new transaction id.
            state.flows[key] = replace(flow, checkpoint_id=uuid.uuid4().hex, batches=None, first_version=version)
            folder = store.generation_folder(state) / "checkpoints" / key
            remove_tree(folder / "stream", ignore_errors=True)
            write_json(folder / "id.json", state.flows[key].checkpoint_id)
        store.save(state)
