"""`sdp-dagster fetch`."""

from pathlib import Path
from typing import TYPE_CHECKING

from sdp_dagster.cli import output
from sdp_dagster.cli.options import Json, ProjectPath, with_project_flags
from sdp_dagster.errors import EngineError

if TYPE_CHECKING:
    from sdp_dagster.project.project import Overrides


@with_project_flags
def fetch(overrides: "Overrides", path: ProjectPath = Path(), as_json: Json = False) -> int:
    """Copy side files under /Volumes and /Workspace to this machine, and get Java if Spark needs it."""
    from sdp_dagster.project.registry import read_project

    registry = read_project(path, overrides)
    errors, out = output.console(stderr=True), output.console(stderr=as_json)
    files: list[dict[str, str | None]] = []
    failure = None
    try:
        if registry.project.remote_side_files:
            from sdp_dagster.backends.databricks.side_files import fetch

            for remote, copy, error in fetch(registry.project):
                files.append({"path": remote, "copy": None if error else str(copy), "error": error})
                (errors if error else out).print(error or f"Fetched {remote}")
            registry = read_project(path, overrides)
        elif registry.valid:
            out.print("Every side file is on this machine.")
        if registry.valid and registry.project.capabilities.uses_warehouse:
            from sdp_dagster.backends.spark.session.java import find_java

            out.print(f"Spark will run on {find_java()}.")
    except EngineError as error:
        errors.print(failure := str(error))
    problems = registry.errors
    if not failure and not any(file["error"] for file in files):
        output.print_diagnostics(errors, problems)
    if as_json:
        output.print_json({"files": files, "error": failure, "diagnostics": output.diagnostics_json(problems)})
    return 1 if failure or problems or any(file["error"] for file in files) else 0
