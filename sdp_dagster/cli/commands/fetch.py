from pathlib import Path

from sdp_dagster.cli import output
from sdp_dagster.errors import EngineError
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import read_project


def run(path: Path, overrides: Overrides, as_json: bool) -> int:
    registry = read_project(path, overrides)
    errors, out = output.console(stderr=True), output.console(stderr=as_json)
    files: list[dict[str, str | None]] = []
    failure = None
    try:
        if registry.project.remote_side_files:
            from sdp_dagster.backends.databricks.side_files import fetch

            for remote, copy, error in fetch(registry.project):
                files.append({"path": remote, "copy": None if error else str(copy), "error": error})
                (errors if error else out).print(error or f"Fetched {remote}", soft_wrap=True)
            registry = read_project(path, overrides)
        elif registry.valid:
            out.print("Every side file is on this machine.")
    except EngineError as error:
        errors.print(failure := str(error), soft_wrap=True)
    problems = [diagnostic for diagnostic in registry.diagnostics if diagnostic.severity == "error"]
    if not failure and not any(file["error"] for file in files):
        output.print_diagnostics(errors, problems)
    if as_json:
        output.print_json({"files": files, "error": failure, "diagnostics": output.diagnostics_json(problems)})
    return 1 if failure or problems or any(file["error"] for file in files) else 0
