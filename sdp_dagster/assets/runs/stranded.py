"""The tables that Dagster would skip only because of their group.

Dagster starts no step below one that has failed, though most of its tables may read nothing that failed. The steps
that do run take those tables over: each one those whose last input it has built.
"""

from collections import defaultdict
from collections.abc import Collection

import dagster as dg

from sdp_dagster.assets.loaded import LoadedProject
from sdp_dagster.assets.runs.planned import Planned


class Stranded:
    """The tables of one run, as the step of `group` sees them."""

    def __init__(self, context: dg.AssetExecutionContext, loaded: LoadedProject, group: str) -> None:
        self._context, self._prefix, self._own = context, loaded.prefix, group
        graph, tables = loaded.graph, loaded.registry.tables
        plans = Planned(context.instance, loaded)
        planned = plans.of(context.run, keep=True) | context.selected_asset_keys
        self.groups = {key: tables[name].group for key, name in graph.names.items() if key in planned}
        # A parent may be someone else's asset.
        self._parents = {key: plans.parents[key] & planned for key in self.groups}

    def take_over(
        self, built: Collection[dg.AssetKey], has_failed: bool, untried: Collection[dg.AssetKey]
    ) -> set[dg.AssetKey]:
        """Takes what this step has `built` so far. Returns those of `untried` that it should build next."""
        instance, store = self._context.instance, f"sdp-dagster/{self._prefix}failed/{self._context.run.run_id}"
        if has_failed:
            instance.add_dynamic_partitions(store, [self._own])
        failed = set(instance.get_dynamic_partitions(store))
        if not failed:
            return set()
        parents, done = self._parents, {*built, *self._materialized()}
        dropped, dropped_before = (self._below(groups) for groups in (failed, failed - {self._own}))
        return {
            key
            for key, group in self.groups.items()
            if group in dropped
            and key in untried
            and key not in done
            and parents[key] <= done
            # Another step has had the others.
            and (group not in dropped_before or not parents[key].isdisjoint(built))
        }

    def unreached(self, is_cancelled: bool) -> set[dg.AssetKey]:
        """The tables of other steps that stay unbuilt, now that this step fails or the run is cancelled."""
        dropped = set(self.groups.values()) if is_cancelled else self._below({self._own})
        keys = {key for key, group in self.groups.items() if group in dropped}
        return keys.difference(self._context.selected_asset_keys, self._materialized())

    def _materialized(self) -> set[dg.AssetKey]:
        keys = set(self.groups).union(*self._parents.values())
        entries = (record.asset_entry for record in self._context.instance.get_asset_records(list(keys)))
        run_id = self._context.run.run_id
        return {e.asset_key for e in entries if e.last_materialization and e.last_materialization.run_id == run_id}

    def _below(self, failed: set[str]) -> set[str]:
        """Groups that feed each other are below themselves. Dagster splits their steps."""
        children = defaultdict(set)
        for key, group in self.groups.items():
            for parent in {self.groups.get(parent) for parent in self._parents[key]} - {group}:
                children[parent].add(group)
        found, pending = set[str](), list(failed)
        while pending:
            new = children[pending.pop()] - found
            found |= new
            pending += new
        return found
