"""`sdp-dagster import`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sdp_dagster.cli import output
from sdp_dagster.cli.options import Database, Json, SpecLayer, SqlWarehouse, with_project_flags
from sdp_dagster.errors import EngineError
from sdp_dagster.project.diagnostics import Diagnostic, Diagnostics, ProjectError
from sdp_dagster.project.settings.backends import CAPABILITIES

if TYPE_CHECKING:
    from sdp_dagster.dataflowspec.job import Request
    from sdp_dagster.project.project import Overrides, Project


@with_project_flags
def import_tables(
    overrides: "Overrides",
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the new project is written.")],
    origin: Annotated[
        Path, typer.Option("--from", help="The project or job whose settings to use.", metavar="PATH", exists=True)
    ] = Path(),
    layer: SpecLayer = None,
    database: Database = None,
    bronze: Annotated[str | None, typer.Option(help="The bronze table's name, or its folder.", metavar="TABLE")] = None,
    silver: Annotated[str | None, typer.Option(help="The silver table's name, or its folder.", metavar="TABLE")] = None,
    sql_warehouse: SqlWarehouse = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite files in FOLDER.")] = False,
    as_json: Json = False,
) -> int:
    """Turn DataflowSpec tables back into onboarding files."""
    from sdp_dagster.dataflowspec.destination import Choices
    from sdp_dagster.dataflowspec.job import Request
    from sdp_dagster.project.settings.paths import anchored

    given = {name: text for name, text in (("bronze", bronze), ("silver", silver)) if text}
    folders = {name: anchored(text, Path.cwd()) for name, text in given.items() if "/" in text}
    if layer and given.keys() - {layer}:
        raise typer.BadParameter("It leaves out a table that is named.", param_hint="--layer")
    if folders and len(folders) < len(given):
        raise typer.BadParameter(
            "Give two names or two folders. A folder has a slash.", param_hint="--bronze, --silver"
        )
    if sql_warehouse:
        backend = overrides.backend or "databricks"
        if folders or not CAPABILITIES[backend].has_catalog:
            raise typer.BadParameter("It excludes folders and --backend spark.", param_hint="--sql-warehouse")
        overrides = replace(overrides, backend=backend)
    choices = Choices(layer, database=database, sql_warehouse_id=sql_warehouse, tables={} if folders else given)
    return _import(folder, Request(origin, overrides, choices), folders, force, as_json)


def _import(folder: Path, request: "Request", sources: dict[str, str], force: bool, as_json: bool) -> int:
    """`sources` are Delta folders, by layer."""
    from sdp_dagster.backends.dataflowspec.tables import read_tables, store_for
    from sdp_dagster.backends.spark.warehouse.stores import Stores
    from sdp_dagster.dataflowspec.destination import located
    from sdp_dagster.dataflowspec.job import with_job
    from sdp_dagster.dataflowspec.layout import DataflowSpecError
    from sdp_dagster.dataflowspec.reading.importer import project_files
    from sdp_dagster.project.project import Overrides
    from sdp_dagster.project.registry import read_project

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
        place = located(
            origin,
            request.choices,
            sources,
            lambda pattern: Stores(origin.warehouse, origin.spark_conf).warehouse.root.glob(pattern),
        )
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
        output.console(stderr=as_json).print(summary)
        failure = None if registry.valid else "The files are written, and have errors to correct."
    except ProjectError as error:
        diagnostics, failure = list(error.diagnostics), "Nothing was written, because the settings have errors."
    except EngineError as error:
        failure = str(error)
    return output.finish({"files": names, "tables": tables}, notes, failure, diagnostics, as_json)


def _origin(request: "Request") -> "Project":
    """Only its settings count. Its onboarding files may be lost, which is a reason to import."""
    from sdp_dagster.project.documents.file_systems import FileSystem
    from sdp_dagster.project.project import Project

    diagnostics = Diagnostics()
    project = Project(request.path, request.overrides, FileSystem(), diagnostics)
    errors = diagnostics.errors()
    if errors := [d for d in errors if d.code != "missing-file" or not project.settings_file.readable]:
        raise ProjectError(errors)
    return project
