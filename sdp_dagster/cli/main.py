"""The `sdp-dagster` executable."""

import atexit
import gc
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from sdp_dagster.cli.commands.add import add
from sdp_dagster.cli.commands.export import export
from sdp_dagster.cli.commands.init import init
from sdp_dagster.cli.commands.mcp import mcp
from sdp_dagster.cli.commands.schema import schema
from sdp_dagster.cli.options import (
    Backend,
    BackendOption,
    Database,
    Env,
    Json,
    Layer,
    LayerOnly,
    Maps,
    ModeOption,
    ProjectPath,
    SqlWarehouse,
    Target,
    Variables,
    Warehouse,
    overrides_of,
    project_option,
)
from sdp_dagster.project.garbage_collection import collect_rarely

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(version("sdp-dagster"))
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """SDP-META onboarding files as Dagster assets and Delta tables."""


@app.command()
def validate(
    path: ProjectPath = Path(),
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    github: Annotated[bool, typer.Option("--github", help="Print the diagnostics as GitHub annotations.")] = False,
    json: Json = False,
    target: Target = None,
    env: Env = None,
    var: Variables = None,
    maps: Maps = None,
    backend: BackendOption = None,
    mode: ModeOption = None,
    warehouse: Warehouse = None,
) -> None:
    """Check a project offline, and list its tables."""
    if json and github:
        raise typer.BadParameter("It excludes --json.", param_hint="--github")
    from sdp_dagster.cli.commands.validate import run

    raise typer.Exit(run(path, overrides_of(target, env, var, maps, backend, mode, warehouse), strict, github, json))


@app.command()
def materialize(
    path: ProjectPath = Path(),
    select: Annotated[str | None, typer.Option(help="Table names, or Dagster's selection syntax.", metavar="S")] = None,
    layer: Annotated[Layer | None, typer.Option(help="Only this layer, with its quarantine tables.")] = None,
    changed: Annotated[bool, typer.Option("--changed", help="Only edited tables, and their dependants.")] = False,
    full_refresh: Annotated[bool, typer.Option("--full-refresh", help="Empty the tables and read all again.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Resolve the tables and write no row.")] = False,
    junit: Annotated[Path | None, typer.Option(help="Write a JUnit report there.", metavar="FILE")] = None,
    json: Json = False,
    target: Target = None,
    env: Env = None,
    var: Variables = None,
    maps: Maps = None,
    backend: BackendOption = None,
    mode: ModeOption = None,
    warehouse: Warehouse = None,
) -> None:
    """Bring tables up to date in a Dagster run."""
    from sdp_dagster.cli.commands.materialize import Request, run

    overrides = overrides_of(target, env, var, maps, backend, mode, warehouse)
    request = Request(select, layer.value if layer else None, changed, full_refresh, dry_run)
    raise typer.Exit(run(path, overrides, request, junit, json))


@app.command()
def plan(
    path: ProjectPath = Path(),
    against: Annotated[
        str | None, typer.Option(help="A git ref or a path. Default: the applied specs.", metavar="OLD")
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(help="Exit with 1 on such a change, say full_refresh. Repeatable.", metavar="CHANGE"),
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    json: Json = False,
    target: Target = None,
    env: Env = None,
    var: Variables = None,
    maps: Maps = None,
    backend: BackendOption = None,
    mode: ModeOption = None,
    warehouse: Warehouse = None,
) -> None:
    """Show what an edit does to each table."""
    from sdp_dagster.changes.plan import BY_WEIGHT
    from sdp_dagster.cli.commands.plan import run

    kinds = [kind.strip().replace("-", "_") for value in fail_on or () for kind in value.split(",")]
    if unknown := set(kinds).difference(BY_WEIGHT):
        raise typer.BadParameter(f"{min(unknown)!r} is not one of {', '.join(BY_WEIGHT)}.", param_hint="--fail-on")
    if json and markdown:
        raise typer.BadParameter("It excludes --json.", param_hint="--markdown")
    overrides = overrides_of(target, env, var, maps, backend, mode, warehouse)
    raise typer.Exit(run(path, overrides, against, kinds, "json" if json else "markdown" if markdown else "text"))


@app.command()
def deploy(
    path: ProjectPath = Path(),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the pipelines, without a workspace.")] = False,
    json: Json = False,
    target: Target = None,
    env: Env = None,
    var: Variables = None,
    maps: Maps = None,
    backend: BackendOption = None,
    mode: ModeOption = None,
    warehouse: Warehouse = None,
) -> None:
    """Create or update the Lakeflow pipelines."""
    from sdp_dagster.cli.commands.deploy import run

    raise typer.Exit(run(path, overrides_of(target, env, var, maps, backend, mode, warehouse), dry_run, json))


@app.command()
def fetch(
    path: ProjectPath = Path(),
    json: Json = False,
    target: Target = None,
    env: Env = None,
    var: Variables = None,
    maps: Maps = None,
    backend: BackendOption = None,
    mode: ModeOption = None,
    warehouse: Warehouse = None,
) -> None:
    """Copy side files under /Volumes and /Workspace to this machine."""
    from sdp_dagster.cli.commands.fetch import run

    raise typer.Exit(run(path, overrides_of(target, env, var, maps, backend, mode, warehouse), json))


@app.command()
def onboard(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A project, or an onboarding job's JSON settings.")
    ] = Path(),
    layer: LayerOnly = None,
    overwrite: Annotated[
        bool | None, typer.Option("--overwrite/--append", help="Replace the tables, or upsert by id (the default).")
    ] = None,
    database: Database = None,
    spec_version: Annotated[
        str | None, typer.Option("--version", help="Of the rows. Default: v1.", metavar="V")
    ] = None,
    author: Annotated[str | None, typer.Option(help="For createdBy and updatedBy.", metavar="NAME")] = None,
    sql_warehouse: SqlWarehouse = None,
    json: Json = False,
    target: Target = None,
    env: Env = None,
    var: Variables = None,
    maps: Maps = None,
    backend: BackendOption = None,
    mode: ModeOption = None,
    warehouse: Warehouse = None,
) -> None:
    """Write SDP-META's bronze and silver DataflowSpec tables."""
    from sdp_dagster.cli.commands.onboard import run
    from sdp_dagster.dataflowspec.destination import Choices
    from sdp_dagster.dataflowspec.job import Request

    choices = Choices(layer.value if layer else None, overwrite, database, spec_version, author, sql_warehouse)
    raise typer.Exit(run(Request(path, overrides_of(target, env, var, maps, backend, mode, warehouse), choices), json))


@app.command("import")
def import_tables(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Where the new project is written.")],
    origin: Annotated[
        Path, typer.Option("--from", help="The project or job whose settings to use.", metavar="PATH", exists=True)
    ] = Path(),
    layer: LayerOnly = None,
    database: Database = None,
    bronze: Annotated[str | None, typer.Option(help="The bronze table's name, or its folder.", metavar="TABLE")] = None,
    silver: Annotated[str | None, typer.Option(help="The silver table's name, or its folder.", metavar="TABLE")] = None,
    sql_warehouse: SqlWarehouse = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite files in FOLDER.")] = False,
    json: Json = False,
    target: Target = None,
    env: Env = None,
    var: Variables = None,
    maps: Maps = None,
    backend: BackendOption = None,
    mode: ModeOption = None,
    warehouse: Warehouse = None,
) -> None:
    """Turn DataflowSpec tables back into onboarding files."""
    from sdp_dagster.cli.commands.import_tables import run
    from sdp_dagster.dataflowspec.destination import Choices
    from sdp_dagster.dataflowspec.job import Request
    from sdp_dagster.project.settings.paths import anchored

    given = {name: text for name, text in (("bronze", bronze), ("silver", silver)) if text}
    folders = {name: anchored(text, Path.cwd()) for name, text in given.items() if "/" in text}
    if layer and given.keys() - {layer.value}:
        raise typer.BadParameter("It leaves out a table that is named.", param_hint="--layer")
    if folders and len(folders) < len(given):
        raise typer.BadParameter(
            "Give two names or two folders. A folder has a slash.", param_hint="--bronze, --silver"
        )
    if sql_warehouse and (folders or backend is Backend.spark):
        raise typer.BadParameter("It excludes folders and --backend spark.", param_hint="--sql-warehouse")
    overrides = overrides_of(target, env, var, maps, Backend.databricks if sql_warehouse else backend, mode, warehouse)
    names = {} if folders else given
    choices = Choices(layer.value if layer else None, database=database, sql_warehouse_id=sql_warehouse, tables=names)
    raise typer.Exit(run(folder, Request(origin, overrides, choices), folders, force, json))


@app.command()
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="A SELECT over tables by their full names.")],
    project: Annotated[
        Path | None, project_option("--project", "Use its warehouse and Spark settings.", "PATH")
    ] = None,
    target: Target = None,
    var: Variables = None,
    warehouse: Warehouse = None,
    json: Json = False,
) -> None:
    """Read a warehouse's tables with SQL."""
    from sdp_dagster.cli.commands.query import run

    if project is None and (target or var):
        raise typer.BadParameter("It needs --project.", param_hint="--target" if target else "--var")
    raise typer.Exit(run(sql, project, overrides_of(target, None, var, None, None, None, warehouse), json))


@app.command()
def dev(
    path: ProjectPath = Path(),
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="The port to listen on.")] = 3000,
    target: Target = None,
    env: Env = None,
    var: Variables = None,
    maps: Maps = None,
    backend: BackendOption = None,
    mode: ModeOption = None,
    warehouse: Warehouse = None,
) -> None:
    """Open the Dagster UI on a project."""
    from sdp_dagster.cli.commands.dev import run

    raise typer.Exit(run(path, overrides_of(target, env, var, maps, backend, mode, warehouse), host, port))


app.add_typer(export, name="export")
app.command()(init)
app.command()(schema)
app.command()(mcp)
app.command()(add)


def main() -> None:
    collect_rarely()
    # Otherwise Python takes apart all of Dagster before it exits. Exit handlers still run.
    atexit.register(gc.freeze)
    app(prog_name="sdp-dagster")
