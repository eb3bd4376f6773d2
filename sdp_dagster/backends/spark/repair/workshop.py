"""What every repair needs: the locks of a run, and a record that lets the next command finish it."""

import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from pyspark.sql import SparkSession

from sdp_dagster.backends.spark.context import Context, configured_session
from sdp_dagster.backends.spark.warehouse.delta.versions import forget_edited_logs
from sdp_dagster.backends.spark.warehouse.folders import write_json
from sdp_dagster.backends.spark.warehouse.points import Point, Points
from sdp_dagster.backends.spark.warehouse.state import StateStore, TableState, stored_states
from sdp_dagster.backends.spark.warehouse.storage import AnyPath
from sdp_dagster.changes.plan import Dependants
from sdp_dagster.project.registry import Registry
from sdp_runtime.spec import Session

# Takes the plan that was recorded. It must be safe to repeat from any point.
Finisher = Callable[["Workshop", dict[str, Any]], None]


class Workshop:
    """One command's access to a warehouse."""

    def __init__(self, registry: Registry, context: Context) -> None:
        self.registry = registry
        self.warehouse = context.warehouse
        self._lock = context.lock
        # For the runs that a repair makes itself, under its own locks.
        self.context = replace(context, lock=lambda _: nullcontext(), is_repair=True, strict=False, preview_rows=0)

    @contextmanager
    def locked(self, names: Collection[str]) -> Iterator[None]:
        with ExitStack() as stack:
            for name in sorted(set(names)):
                stack.enter_context(self._lock(name))
            yield

    def carry_out(self, finisher: Finisher, tables: Collection[str], **plan: Any) -> None:
        """Hold the locks of the `tables`."""
        plan = {"kind": finisher.__module__.rpartition(".")[2], "tables": sorted(tables), **plan}
        write_json(self.warehouse.unfinished_repair, plan)
        self.finish(finisher, plan)

    def finish(self, finisher: Finisher, plan: dict[str, Any]) -> None:
        finisher(self, plan)
        self.warehouse.unfinished_repair.unlink(missing_ok=True)

    def logs_were_edited(self) -> None:
        write_json(self.warehouse.log_edits, uuid.uuid4().hex)
        if spark := SparkSession._instantiatedSession:
            forget_edited_logs(spark, self.warehouse)

    def spark(self) -> SparkSession:
        settings = self.registry.project.settings
        spark = configured_session(self.context.spark(), Session(settings.ansi, settings.timezone), {})
        forget_edited_logs(spark, self.warehouse)
        return spark

    def store(self, owner: str) -> StateStore:
        return StateStore(self.warehouse, owner)

    def states(self) -> dict[str, TableState]:
        return stored_states(self.warehouse)

    def location(self, state: TableState | None, name: str) -> AnyPath:
        output = state.outputs.get(name) if state else None
        external = output and output.external_path
        return self.warehouse.path(external) if external else self.warehouse.table_path(name)

    def below(self, names: Collection[str]) -> list[str]:
        """These tables and their dependants, parents first. A quarantine table goes by its owner's name."""
        tables = self.registry.tables
        return [name for name in Dependants(tables).of(names) if not tables[name].quarantine_of]

    def point(self, owner: str) -> Point:
        """Lets `rewind` undo what this command does to the table."""
        state = self.store(owner).load()
        locations = {name: self.location(state, name) for name in (state.outputs if state else ())}
        return Points(self.store(owner)).begin(self.context.run_id, state, locations)
