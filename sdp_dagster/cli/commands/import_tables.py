from collections.abc import Mapping
from pathlib import Path

from sdp_dagster.backends.dataflowspec.tables import read_tables, store_for
from sdp_dagster.backends.spark.warehouse.storage import AnyPath
from sdp_dagster.backends.spark.warehouse.stores import Stores
from sdp_dagster.cli import output
from sdp_dagster.dataflowspec.destination import located
from sdp_dagster.dataflowspec.job import Request, with_job
from sdp_dagster.dataflowspec.layout import DataflowSpecError
from sdp_dagster.dataflowspec.reading.importer import project_files
from sdp_dagster.errors import EngineError
from sdp_dagster.project.diagnostics import Diagnostic, Diagnostics, ProjectError
from sdp_dagster.project.documents.file_systems import FileSystem
from sdp_dagster.project.project import Overrides, Project
from sdp_dagster.project.registry import read_project


def run(folder: Path, request: Request, sources: Mapping[str, str], force: bool, as_json: bool) -> int:
    """`sources` are Delta folders, by layer."""
    diagnostics: list[Diagnostic] = []
    names: list[str] = []
    tables: list[str] = []
    notes: list[str] = []
    failure = None
    try:
        request = with_job(request, needs_file=False)
        origin = _origin(request)
        if sources and not origin.capabilities.uses_warehouse:
            raise DataflowSpecError("A Delta folder is read by local Spark.", "Pass --backend spark.")
        place = located(origin, request.choices, sources, lambda pattern: _warehouse(origin).glob(pattern))
        notes += place.notes
        with output.stdout_reserved(as_json):
            stored = read_tables(place, store_for(origin, place), notes)
        files = project_files(stored, origin, place, notes)
        files.write(folder, force)
        registry = read_project(folder, Overrides())
        names, tables, diagnostics = (
            sorted(files.texts),
            list(registry.tables),
            [*request.diagnostics, *registry.diagnostics],
        )
        summary = f"Wrote {output.counted(len(names), 'file')} for {output.counted(len(tables), 'table')} to {folder}."
        output.console(stderr=as_json).print(summary, soft_wrap=True)
        failure = None if registry.valid else "The files are written, and have errors to correct."
    except ProjectError as error:
        diagnostics, failure = list(error.diagnostics), "Nothing was written, because the settings have errors."
    except (DataflowSpecError, EngineError) as error:
        failure = str(error)
    return output.finish({"files": names, "tables": tables}, notes, failure, diagnostics, as_json)


def _warehouse(project: Project) -> AnyPath:
    return Stores(project.warehouse, project.spark_conf).warehouse.root


def _origin(request: Request) -> Project:
    """Only its settings count. Its onboarding files may be lost, which is a reason to import."""
    diagnostics = Diagnostics()
    project = Project(request.path, request.overrides, FileSystem(), diagnostics)
    errors = [d for d in diagnostics.in_order() if d.severity == "error"]
    if errors := [d for d in errors if d.code != "missing-file" or not project.settings_file.readable]:
        raise ProjectError(errors)
    return project
