"""Which assets a run is to build. Nothing public lists those of a job."""

import json
from functools import cache, cached_property

import dagster as dg

from sdp_dagster.assets.loaded import LoadedProject
from sdp_dagster.assets.runs.memory import Memory

# The job that Dagster defines in each code location, and the tag that names that location.
_ALL_ASSETS, _LOCATION = "__ASSET_JOB", "dagster/code_location"


class Planned:
    """Knows of a project's tables and their parents."""

    def __init__(self, instance: dg.DagsterInstance, loaded: LoadedProject) -> None:
        self._instance, self._loaded = instance, loaded
        self.parents = {spec.key: {dep.asset_key for dep in spec.deps} for spec in loaded.graph.specs.values()}
        self._keys = set(self.parents).union(*self.parents.values())
        self._run = cache(instance.get_run_by_id)

    def of(self, run: dg.DagsterRun, keep: bool = False) -> set[dg.AssetKey]:
        """Other runs change what the instance tells, so `keep` the answer once the run has left the queue."""
        # A re-execution keeps its parent's selection, and runs only some of the steps.
        if (run.asset_selection or run.asset_check_selection) and not run.parent_run_id:
            return self._keys.intersection(run.asset_selection or ())
        if _is_whole(run) and (tables := self._loaded.jobs.get(run.job_name)):
            return {self._loaded.graph.keys[table.name] for table in tables}
        memory = Memory(self._instance, f"{self._loaded.prefix}planned/{run.run_id}")
        if (kept := memory.read()) is not None:
            return set(map(dg.AssetKey, json.loads(kept)))
        found = {key for key, last in self._last_runs.items() if last == run.run_id or self._is_twin(last, run)}
        if _is_whole(run) and run.job_name == _ALL_ASSETS:
            found |= set(self._loaded.graph.names)
        if keep and found:
            memory.write(json.dumps([key.path for key in found]))
        return found

    def is_ours(self, run: dg.DagsterRun) -> bool:
        """Another code location may have a job of the same name."""
        ours = (self._run(last) for key, last in self._last_runs.items() if key in self._loaded.graph.names)
        return any(other and other.tags.get(_LOCATION) == run.tags.get(_LOCATION) for other in ours)

    @cached_property
    def _last_runs(self) -> dict[dg.AssetKey, str]:
        """By asset, the last run that was created for it or has built it."""
        entries = (record.asset_entry for record in self._instance.get_asset_records(list(self._keys)))
        return {entry.asset_key: entry.last_run_id for entry in entries if entry.last_run_id}

    def _is_twin(self, run_id: str, run: dg.DagsterRun) -> bool:
        other = self._run(run_id)
        return bool(other and other.job_name == run.job_name and _is_whole(other) and _is_whole(run))


def _is_whole(run: dg.DagsterRun) -> bool:
    """A run that is made in process has no location, and may not record that it covers only a part of its job."""
    is_part = run.asset_selection or run.asset_check_selection or run.op_selection or run.parent_run_id
    return _LOCATION in run.tags and not is_part
