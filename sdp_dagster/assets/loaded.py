"""What the steps and sensors of one project are built from."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sdp_dagster.assets.graph import AssetGraph
from sdp_dagster.backends import backend_for
from sdp_dagster.backends.base import Backend
from sdp_dagster.project.registry import Registry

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

    @property
    def pool(self) -> str | None:
        """The Dagster pool that lets one step at a time write to a warehouse on object storage."""
        project = self.registry.project
        if not project.capabilities.uses_warehouse or not isinstance(project.warehouse, str):
            return None
        return "sdp_" + re.sub(r"\W", "_", project.warehouse.partition("://")[2])
