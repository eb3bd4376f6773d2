"""`sdp-dagster export bundle` and `sdp-dagster export sql`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sdp_dagster.cli import output
from sdp_dagster.cli.options import Json, ProjectPath, with_project_flags
from sdp_dagster.project.diagnostics import Diagnostic, ProjectError
from sdp_dagster.project.settings.backends import CAPABILITIES

if TYPE_CHECKING:
    from sdp_dagster.project.project import Overrides

export = typer.Typer(no_args_is_help=True, help="Write a project as files that run without sdp-dagster.")

Out = Annotated[Path, typer.Option("--out", help="The folder to write to.", metavar="DIR", show_default=False)]
Force = Annotated[bool, typer.Option("--force", help="Overwrite files in DIR, and remove those of an earlier export.")]


@export.command()
@with_project_flags
def sql(
    overrides: "Overrides",
    path: ProjectPath = Path(),
    out: Annotated[Path | None, typer.Option(help="The folder to write to. Default: print it.", metavar="DIR")] = None,
    force: Force = False,
    as_json: Json = False,
) -> int:
    """Write each group as Lakeflow SQL."""
    from sdp_dagster.export.folder import ExportError, Folder
    from sdp_dagster.export.sql.files import SqlExport, export_sql
    from sdp_dagster.project.registry import read_project

    if out is None and (force or as_json):
        raise typer.BadParameter("It needs --out.", param_hint="--force" if force else "--json")
    registry, written, failure = read_project(path, overrides), SqlExport(), None
    diagnostics = [d for d in registry.diagnostics if d.severity != "info"]
    try:
        if not registry.valid:
            raise ProjectError(diagnostics)
        built = export_sql(registry)
        if out is None:
            typer.echo(b"\n".join(built.files.values()), nl=False)
        else:
            if own := next(
                (f for f in built.files if (out / f).resolve() in map(Path.resolve, registry.project.sql_files)), None
            ):
                raise ExportError(f"{out / own} is one of the project's own files.", "Pass another --out.")
            built.notes += Folder(out, "sql").write(built.files, force)
            count = output.counted(len(built.files), "file")
            output.console(stderr=as_json).print(f"Wrote {count} to {out}.")
        written = built
    except ProjectError as error:
        diagnostics, failure = list(error.diagnostics), "Nothing was written, because the project has errors."
    except ExportError as error:
        failure = str(error)
    for table, what in written.left_out:
        output.console(stderr=True).print(f"Left out of {table}: {what}.", style="yellow")
    left_out = [{"table": table, "what": what} for table, what in written.left_out]
    result: dict[str, object] = {"files": sorted(written.files), "left_out": left_out}
    return output.finish(result, written.notes, failure, diagnostics, as_json)


@export.command()
@with_project_flags
def bundle(
    overrides: "Overrides", out: Out, path: ProjectPath = Path(), force: Force = False, as_json: Json = False
) -> int:
    """Write a Databricks bundle, with the pipelines and jobs of every Databricks target."""
    from sdp_dagster.export.bundle.earlier import read_earlier
    from sdp_dagster.export.bundle.files import Bundle, build_bundle
    from sdp_dagster.export.bundle.targets import read_targets
    from sdp_dagster.export.folder import ExportError, Folder

    if overrides.backend and not CAPABILITIES[overrides.backend].deploys_pipelines:
        raise typer.BadParameter("A bundle is for Databricks.", param_hint="--backend")
    folder, written, failure = Folder(out, "bundle"), Bundle(), None
    diagnostics: list[Diagnostic] = []
    try:
        registries = read_targets(path, overrides)
        diagnostics = list(dict.fromkeys(d for registry in registries for d in registry.diagnostics))
        if invalid := [registry.project.target_name for registry in registries if not registry.valid]:
            cause = f"Nothing was written, because the project has errors in the target {', '.join(invalid)}."
            raise ExportError(cause, "Correct them.")
        built = build_bundle(registries, read_earlier(folder))
        built.notes += folder.write(built.files, force)
        written = built
        count, targets = output.counted(len(built.files), "file"), ", ".join(built.targets)
        output.console(stderr=as_json).print(f"Wrote {count} to {out}. Targets: {targets}.")
    except ProjectError as error:
        # An error takes the place of the warning about the same thing.
        raised = {(d.code, d.at) for d in error.diagnostics}
        diagnostics = [*(d for d in diagnostics if (d.code, d.at) not in raised), *error.diagnostics]
        failure = "Nothing was written, because the project has errors."
    except ExportError as error:
        failure = str(error)
    result: dict[str, object] = {"targets": written.targets, "files": sorted(written.files)}
    return output.finish(result, written.notes, failure, diagnostics, as_json)
