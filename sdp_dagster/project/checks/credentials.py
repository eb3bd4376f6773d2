"""Finds credentials that are written into the files instead of referred to."""

from collections.abc import Iterable

from sdp_dagster.project.diagnostics import Diagnostics, quoted
from sdp_dagster.project.project import Project
from sdp_runtime.spec import Table
from sdp_runtime.spec.secrets import credentials_in


def check_credentials(tables: Iterable[Table], project: Project, diagnostics: Diagnostics) -> None:
    uploads = project.capabilities.deploys_pipelines
    fate = "uploaded with the specs" if uploads else "stored in the warehouse with the specs"
    for at, key, _ in (found for table in tables for found in credentials_in(table)):
        diagnostics.add(
            "error" if uploads else "warning",
            "security-field",
            at,
            f"The option {quoted(key)} holds a credential, which would be {fate}.",
            "Use an external location, or a secret reference in the pipeline's `configuration`."
            if key.startswith(("fs.", "dfs.", "spark."))
            else "Write {{secrets/SCOPE/KEY}} in its place.",
        )
