"""`sdp-dagster onboard`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sdp_dagster.cli import output
from sdp_dagster.cli.options import Database, Json, SpecLayer, SqlWarehouse, with_project_flags
from sdp_dagster.errors import EngineError
from sdp_dagster.project.diagnostics import Diagnostic

if TYPE_CHECKING:
    from sdp_dagster.project.project import Overrides


@with_project_flags
def onboard(
    overrides: "Overrides",
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A project, or an onboarding job's JSON settings.")
    ] = Path(),
    layer: SpecLayer = None,
    overwrite: Annotated[
        bool | None, typer.Option("--overwrite/--append", help="Replace the tables, or upsert by id (the default).")
    ] = None,
    database: Database = None,
    version: Annotated[str | None, typer.Option(help="Of the rows. Default: v1.", metavar="V")] = None,
    author: Annotated[str | None, typer.Option(help="For createdBy and updatedBy.", metavar="NAME")] = None,
    sql_warehouse: SqlWarehouse = None,
    as_json: Json = False,
) -> int:
    """Write SDP-META's bronze and silver DataflowSpec tables."""
    from sdp_dagster.backends.dataflowspec.tables import Written, store_for, write_tables
    from sdp_dagster.dataflowspec.destination import Choices, destination
    from sdp_dagster.dataflowspec.job import Request, with_job
    from sdp_dagster.dataflowspec.layout import DataflowSpecError
    from sdp_dagster.dataflowspec.writing.review import review
    from sdp_dagster.project.registry import read_project

    request = Request(path, overrides, Choices(layer, overwrite, database, version, author, sql_warehouse))
    diagnostics: list[Diagnostic] = []
    tables: list[Written] = []
    notes: list[str] = []
    failure = None
    try:
        request = with_job(request, needs_file=True)
        registry = read_project(request.path, request.overrides)
        diagnostics += [*request.diagnostics, *registry.diagnostics]
        _require_valid(diagnostics)
        if request.choices.sql_warehouse_id and not registry.project.capabilities.has_catalog:
            message = f"The target {registry.project.target_name} runs on Spark, which has no SQL warehouse."
            raise DataflowSpecError(message, "Pass --target with a Databricks target, or --backend databricks.")
        place = destination(registry.project, request.choices)
        notes += place.notes
        diagnostics += review(registry, [table.layer for table in place.tables])
        _require_valid(diagnostics)
        with output.stdout_reserved(as_json):
            for written in write_tables(registry, place, store_for(registry.project, place)):
                tables.append(written)
    except EngineError as error:
        failure = str(error)
    out = output.console(stderr=as_json)
    for table in tables:
        out.print(f"{table.name} {table.status}, {output.counted(table.rows, 'flow')}")
        for note in table.notes:
            out.print(f"  note: {note}", style="yellow")
    return output.finish({"tables": list(map(asdict, tables))}, notes, failure, diagnostics, as_json)


def _require_valid(diagnostics: list[Diagnostic]) -> None:
    if any(diagnostic.severity == "error" for diagnostic in diagnostics):
        raise EngineError("Nothing was written, because the project has errors.")
