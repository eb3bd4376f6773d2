"""What each backend can do. Code asks these questions, and never compares a backend's name."""

from dataclasses import dataclass
from typing import Literal

BackendName = Literal["spark", "databricks"]


@dataclass(frozen=True)
class Capabilities:
    """What a backend can do. It is declared here so that checking a project imports no backend."""

    # It runs Spark from this process, and keeps tables and applied specs in the target's warehouse.
    uses_warehouse: bool = False
    # It uploads the specs and runs them as Lakeflow pipelines, which cannot reach this machine's files.
    deploys_pipelines: bool = False
    # Its tables are in Unity Catalog, which enforces access policies and is queried through a SQL warehouse.
    has_catalog: bool = False


CAPABILITIES: dict[BackendName, Capabilities] = {
    "spark": Capabilities(uses_warehouse=True),
    "databricks": Capabilities(deploys_pipelines=True, has_catalog=True),
}
