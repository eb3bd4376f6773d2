"""Reads a project once for each target that goes into its bundle."""

from dataclasses import replace
from pathlib import Path

from sdp_dagster.export.folder import ExportError
from sdp_dagster.project.diagnostics import ProjectError
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import Registry, read_project
from sdp_dagster.project.settings.backends import CAPABILITIES


def read_targets(path: Path, overrides: Overrides) -> list[Registry]:
    """A target that is meant for a laptop is exported only with --backend databricks."""
    first = read_project(path, overrides)
    project = first.project
    declared = project.settings.targets
    remote = [name for name, target in declared.items() if CAPABILITIES[target.backend].deploys_pipelines]
    names = remote if remote and not overrides.target else [project.target_name]
    if not overrides.backend and declared and not set(names) <= set(remote):
        settings = str(project.settings_file.path)
        if errors := [d for d in first.diagnostics if d.severity == "error" and d.at.file == settings]:
            raise ProjectError(errors)
        raise ExportError(
            f"The target {project.target_name} runs on Spark, and a bundle is for Databricks.",
            f"Pass --target {remote[0]}, or --backend databricks."
            if remote
            else "Add a target with `backend: databricks` to sdp.yml, or pass --backend databricks.",
        )
    return [
        first
        if name == project.target_name and project.capabilities.deploys_pipelines
        else read_project(path, replace(overrides, target=name, backend="databricks"))
        for name in names
    ]
