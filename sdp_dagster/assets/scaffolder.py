"""What `dg scaffold defs sdp_dagster.SdpComponent NAME` writes."""

import os
import sys
from pathlib import Path

import dagster as dg
from pydantic import BaseModel, Field

from sdp_dagster.authoring.init.project import DEFAULT_CATALOG, InitError, create_project, default_schema
from sdp_dagster.project.diagnostics import shown_file
from sdp_dagster.project.documents.file_systems import FileSystem
from sdp_dagster.project.names import dagster_name
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import read_project

_NEW_PROJECT = "onboarding"
_PYTHON = """\
import dagster as dg
from {module} import {name}


@dg.component_instance
def load(context: dg.ComponentLoadContext) -> {name}:
    return {name}({arguments})
"""


class SdpScaffoldParams(BaseModel):
    """The flags of that command."""

    project: str | None = Field(None, description="An existing project. Default: a new one beside defs.yaml.")
    target: str | None = Field(None, description="A target of its sdp.yml.")


class SdpScaffolder(dg.Scaffolder[SdpScaffoldParams]):
    """Writes the component's file, and a new project unless one is named."""

    @classmethod
    def get_scaffold_params(cls) -> type[SdpScaffoldParams]:
        return SdpScaffoldParams

    def scaffold(self, request: dg.ScaffoldRequest[SdpScaffoldParams]) -> None:
        folder = request.target_path.parent if request.append else request.target_path
        target = request.params.target
        try:
            project = _project(folder, request.params.project)
        except InitError as error:
            # Dagster has made the folder, and would refuse its name the next time.
            if not any(folder.iterdir()):
                folder.rmdir()
            raise SystemExit(f"Nothing was written. {error}") from None
        attributes = {
            "project": Path(os.path.relpath(project, folder.resolve())).as_posix(),
            **({"target": target} if target else {}),
            # Without it, the jobs and sensors of a second project would have the same names.
            "prefix": f"{dagster_name(folder.name)}_",
        }
        if request.scaffold_format == "python":
            # Dagster's own Python scaffold leaves the function empty.
            module, _, name = request.type_name.rpartition(".")
            arguments = ", ".join(f"{key}={value!r}" for key, value in attributes.items())
            with (folder / "component.py").open("x", encoding="utf-8") as file:
                file.write(_PYTHON.format(module=module, name=name, arguments=arguments))
        else:
            dg.scaffold_component(request, attributes)
        registry = read_project(project, Overrides(target))
        if not registry.valid:
            errors = (str(d) for d in registry.diagnostics if d.severity == "error")
            advice = (
                "The component will not load yet. Its attributes `target`, `env`, `variables` and `paths` act as flags."
            )
            print(*errors, advice, sep="\n", file=sys.stderr)


def _project(folder: Path, existing: str | None) -> Path:
    """A path in a flag starts at the working directory."""
    if existing is None:
        create_project(folder / _NEW_PROJECT, DEFAULT_CATALOG, default_schema(folder), FileSystem(), standalone=False)
        return folder.resolve() / _NEW_PROJECT
    path = Path(os.path.realpath(os.path.expanduser(existing)))
    found = read_project(path, Overrides()).project
    if not path.exists() or not (found.files or found.settings_file.path):
        raise InitError(f"There is no project at {shown_file(path)}. Correct --project, or leave it out for a new one.")
    return path
