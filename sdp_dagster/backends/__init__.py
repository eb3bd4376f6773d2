"""Where tables are computed. Every backend has the one interface in `base`."""

from typing import TYPE_CHECKING

from sdp_dagster.backends.base import Backend
from sdp_dagster.changes.plan import ProjectVersion
from sdp_dagster.project.registry import Registry

if TYPE_CHECKING:
    from dagster_databricks import DatabricksClientResource


def backend_for(
    registry: Registry,
    databricks: "DatabricksClientResource | None" = None,
    strict: bool = False,
    run_id: str | None = None,
) -> Backend:
    # Only a run pays for importing PySpark or the Databricks SDK.
    if registry.project.backend == "databricks":
        from sdp_dagster.backends.databricks.backend import DatabricksBackend

        return DatabricksBackend(registry, databricks)
    from sdp_dagster.backends.spark.backend import SparkBackend

    return SparkBackend(registry, strict, run_id)


def applied_version(registry: Registry) -> ProjectVersion:
    """For `plan`, which on Spark needs neither PySpark nor Dagster."""
    if not registry.project.capabilities.uses_warehouse:
        return backend_for(registry).applied()
    from sdp_dagster.backends.spark.applied import applied_version

    return applied_version(registry)
