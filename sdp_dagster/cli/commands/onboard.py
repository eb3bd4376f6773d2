from dataclasses import asdict

from sdp_dagster.backends.dataflowspec.tables import Written, store_for, write_tables
from sdp_dagster.cli import output
from sdp_dagster.dataflowspec.destination import destination
from sdp_dagster.dataflowspec.job import Request, with_job
from sdp_dagster.dataflowspec.layout import DataflowSpecError
from sdp_dagster.dataflowspec.writing.review import review
from sdp_dagster.errors import EngineError
from sdp_dagster.project.diagnostics import Diagnostic
from sdp_dagster.project.registry import read_project


def run(request: Request, as_json: bool) -> int:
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
    except (DataflowSpecError, EngineError) as error:
        failure = str(error)
    out = output.console(stderr=as_json)
    for table in tables:
        out.print(f"{table.name} {table.status}, {output.counted(table.rows, 'flow')}", soft_wrap=True)
        for note in table.notes:
            out.print(f"  note: {note}", style="yellow", soft_wrap=True)
    return output.finish({"tables": list(map(asdict, tables))}, notes, failure, diagnostics, as_json)


def _require_valid(diagnostics: list[Diagnostic]) -> None:
    if any(diagnostic.severity == "error" for diagnostic in diagnostics):
        raise DataflowSpecError("Nothing was written, because the project has errors.")
