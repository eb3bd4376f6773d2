"""What the steps and sensors of one project are built from."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from sdp_dagster.assets.graph import AssetGraph
from sdp_dagster.backends import backend_for
from sdp_dagster.backends.base import Backend
from sdp_dagster.project.names import group_name
from sdp_dagster.project.registry import Registry
from sdp_runtime.spec import Table

if TYPE_CHECKING:
    from dagster_databricks import DatabricksClientResource


@dataclass(frozen=True)
class LoadedProject:
    """A project as a code location holds it. `prefix` and `databricks` are those of `build_definitions`."""

    registry: Registry
    graph: AssetGraph
    prefix: str = ""
    databricks: "DatabricksClientResource | None" = None

    def backend(self, strict: bool = False, run_id: str | None = None) -> Backend:
        return backend_for(self.registry, self.databricks, strict, run_id)

    @cached_property
    def jobs(self) -> dict[str, Sequence[Table]]:
        """The tables of the job of each group and layer."""
        registry = self.registry
        found: dict[str, Sequence[Table]] = {self.group_job(p.group): p.tables for p in registry.pipelines}
        for layer in dict.fromkeys(table.layer for table in registry.tables.values()):
            tables = [table for table in registry.tables.values() if table.layer == layer]
            found[self.layer_job(layer)] = [t for t in tables if t.name not in registry.observed] or tables
        return found

    def group_job(self, group: str) -> str:
        return f"{self.prefix}group_{group_name(group)}"

    def layer_job(self, layer: str) -> str:
        return f"{self.prefix}layer_{layer}"

    @property
    def pool(self) -> str | None:
        """The Dagster pool that lets one step at a time write to a warehouse on object storage."""
        project = self.registry.project
        if not project.capabilities.uses_warehouse or not isinstance(project.warehouse, str):
            return None
        return "sdp_" + re.sub(r"\W", "_", project.warehouse.partition("://")[2])
