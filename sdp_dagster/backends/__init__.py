"""Where tables are computed. Every backend has the one interface in `base`."""

from typing import TYPE_CHECKING

from sdp_dagster.backends.base import Backend
from sdp_dagster.changes.plan import Version
from sdp_dagster.onboarding.registry import Registry

if TYPE_CHECKING:
    from dagster_databricks import DatabricksClientResource


def backend_for(registry: Registry, databricks: "DatabricksClientResource | None" = None) -> Backend:
    # Only a run pays for importing PySpark or the Databricks SDK.
    if registry.project.backend == "databricks":
        from sdp_dagster.backends.databricks.backend import DatabricksBackend

        return DatabricksBackend(registry, databricks)
    from sdp_dagster.backends.spark.backend import SparkBackend

    return SparkBackend(registry)


def applied_version(registry: Registry, databricks: "DatabricksClientResource | None" = None) -> Version:
    """What the tables last ran with. On Spark, `plan` gets it without importing PySpark."""
    if registry.project.backend == "databricks":
        from sdp_dagster.backends.databricks import applied, connection, directory

        workspace = connection.connect(registry.project, databricks)
        return applied.applied_version(registry, directory.Directory(registry, workspace))
    from sdp_dagster.backends.spark.applied import applied_version

    return applied_version(registry)
