"""Signs in to a workspace, through Dagster's `DatabricksClientResource`."""

from contextlib import nullcontext
from typing import Any

from dagster import DagsterError
from dagster_databricks import DatabricksClientResource
from databricks.sdk.config import Config
from databricks.sdk.credentials_provider import credentials_strategy

from sdp_dagster.backends.databricks.client.errors import WorkspaceError
from sdp_dagster.backends.databricks.client.workspace import Workspace, explained
from sdp_dagster.project.project import Project


def connect(project: Project, resource: DatabricksClientResource | None) -> Workspace:
    try:
        # Initializing fills in any EnvVar.
        with (
            resource.process_config_and_initialize_cm()
            if resource
            else nullcontext(_standard_resource(project)) as ready
        ):
            client = ready.get_client().workspace_client
    except (ValueError, OSError, DagsterError) as error:
        raise WorkspaceError(
            f"Cannot sign in to Databricks: {explained(error)}",
            "Set DATABRICKS_HOST with DATABRICKS_TOKEN or a service principal's variables, "
            "or name a `profile` in the target.",
        ) from None
    return Workspace(client)


def _standard_resource(project: Project) -> DatabricksClientResource:
    """The resource itself reads neither the standard variables nor a profile, so the SDK does."""
    given: dict[str, Any] = {"host": project.host, "profile": project.profile}
    config = Config(**given)
    strategy = credentials_strategy(config.auth_type, [])(lambda _: config.authenticate)
    return DatabricksClientResource(host=config.host, credentials_strategy=strategy)
