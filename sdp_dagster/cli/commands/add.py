"""`sdp-dagster add`."""

from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sdp_dagster.cli import output
from sdp_dagster.cli.options import Json, ProjectPath, pairs_of, with_project_flags
from sdp_dagster.project.diagnostics import shown_file

if TYPE_CHECKING:
    from sdp_dagster.authoring.add.command import AddOutcome
    from sdp_dagster.project.project import Overrides

# How many of the sources that are skipped for one reason are printed. The JSON lists all.
_NAMED = 10


def _what(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, show_default=False, rich_help_panel="What to add")


def _how(help: str, metavar: str) -> Any:
    return typer.Option(help=help, metavar=metavar, show_default=False, rich_help_panel="New rows")


@with_project_flags
def add(
    overrides: "Overrides",
    path: ProjectPath = Path(),
    source: Annotated[str | None, _what("One flow, from a path, a table or a topic.", "S")] = None,
    from_folder: Annotated[str | None, _what("A flow for each data set in a folder, with its DDL.", "DIR")] = None,
    from_catalog: Annotated[str | None, _what("A flow for each table of catalog.schema.", "NAME")] = None,
    from_topics: Annotated[list[str] | None, _what("A flow for each Kafka topic. Repeatable.", "A,B")] = None,
    from_inventory: Annotated[Path | None, _what("A flow for each line of a CSV file.", "FILE")] = None,
    format: Annotated[str | None, _how("Of --source: a file format, delta or kafka.", "F")] = None,
    table: Annotated[str | None, _how("The name of the tables of --source.", "NAME")] = None,
    brokers: Annotated[str | None, _how("Of the topics. Default: those of an existing row.", "HOST:PORT")] = None,
    option: Annotated[list[str] | None, _how("A reader option. Repeatable.", "NAME=VALUE")] = None,
    group: Annotated[str | None, _how("The data_flow_group. Default: that of the last row.", "NAME")] = None,
    bronze_schema: Annotated[str | None, _how("schema or catalog.schema. Default: as in the group.", "NAME")] = None,
    silver_schema: Annotated[str | None, _how("schema or catalog.schema. Default: as in the group.", "NAME")] = None,
    bronze_only: Annotated[
        bool, typer.Option("--bronze-only", help="Add no silver tables.", rich_help_panel="New rows")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the new text, and write nothing.")] = False,
    as_json: Json = False,
) -> int:
    """Add flows to an onboarding file: one, or all of a folder, schema or list."""
    from sdp_dagster.authoring.add.command import AddRequest, add_flows

    request = AddRequest(
        path=path,
        overrides=overrides,
        source=source,
        format=format,
        table=table,
        from_folder=from_folder,
        from_catalog=from_catalog,
        from_topics=tuple(name.strip() for names in from_topics or () for name in names.split(",") if name.strip()),
        from_inventory=from_inventory,
        brokers=brokers,
        options=pairs_of(option, "--option"),
        group=group,
        bronze_schema=bronze_schema,
        silver_schema=silver_schema,
        bronze_only=bronze_only,
        dry_run=dry_run,
    )
    if misuse := request.misuse():
        raise typer.BadParameter(misuse)
    with output.stdout_reserved(as_json):
        outcome = add_flows(request)
    if as_json:
        output.print_json(report(outcome))
    else:
        _print(outcome)
    return 0 if outcome.success else 1


def report(outcome: "AddOutcome") -> dict[str, object]:
    """What --json prints, and the MCP server answers."""
    return {
        "success": outcome.success,
        "written": outcome.written,
        "flows": [asdict(flow) for flow in outcome.flows],
        "skipped": [asdict(skipped) for skipped in outcome.skipped],
        "files": [shown_file(file.path) for file in outcome.files],
        "changes": [asdict(file) | {"path": shown_file(file.path)} for file in outcome.files],
        "notes": outcome.notes,
        "error": outcome.error,
        "diagnostics": output.diagnostics_json(outcome.diagnostics),
    }


def _print(outcome: "AddOutcome") -> None:
    out = output.console(stderr=not outcome.success)
    for file in () if outcome.written else outcome.files:
        out.out(f"==> {shown_file(file.path)} ({'new' if file.created else 'gains'})\n{file.text}")
    if outcome.flows:
        grid = output.table("id", "group", "format", "source", "tables")
        for flow in outcome.flows:
            grid.add_row(
                flow.id, flow.group, flow.data_format or flow.source_format, flow.source, ", ".join(flow.tables)
            )
        output.print_table(out, grid)
        out.print()
    for reason, alike in groupby(outcome.skipped, key=lambda skipped: skipped.reason):
        sources = [skipped.source for skipped in alike]
        rest = f" and {len(sources) - _NAMED} more" if len(sources) > _NAMED else ""
        out.out(f"Skipped {', '.join(sources[:_NAMED])}{rest}: {reason}")
    for note in outcome.notes:
        out.out(f"Note: {note}")
    output.print_diagnostics(out, outcome.diagnostics)
    if not outcome.files:
        out.out(f"{outcome.error or 'There is nothing new.'} Nothing was written.")
        return
    flows, more = output.counted(len(outcome.flows), "flow"), output.counted(len(outcome.files) - 1, "new side file")
    done = f"{flows} to {shown_file(outcome.files[0].path)}, with {more}."
    out.out(f"Added {done}" if outcome.written else f"Would add {done} Nothing was written.")
