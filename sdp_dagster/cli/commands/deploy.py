"""`sdp-dagster deploy`."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.text import Text

from sdp_dagster.cli import output
from sdp_dagster.cli.options import Json, ProjectPath, with_project_flags
from sdp_dagster.errors import EngineError
from sdp_dagster.project.settings.backends import CAPABILITIES

if TYPE_CHECKING:
    from sdp_dagster.backends.databricks.deploy.rollout import Rollout
    from sdp_dagster.project.project import Overrides
    from sdp_dagster.project.registry import Registry


@with_project_flags
def deploy(
    overrides: "Overrides",
    path: ProjectPath = Path(),
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the pipelines, without a workspace.")] = False,
    as_json: Json = False,
) -> int:
    """Create or update the Lakeflow pipelines."""
    from sdp_dagster.backends.databricks.deploy.rollout import preview, roll_out
    from sdp_dagster.project.registry import read_project

    registry = read_project(path, replace(overrides, backend="databricks"))
    errors, out = output.console(stderr=True), output.console(stderr=as_json)
    reports: list[Rollout] = []
    failure = _wrong_backend(registry, overrides, dry_run)
    if not failure:
        output.print_diagnostics(errors, registry.diagnostics)
    try:
        for report in () if failure or not registry.valid else preview(registry) if dry_run else roll_out(registry):
            reports.append(report)
            if not as_json:
                _print(out, report, dry_run)
    except EngineError as error:
        failure = str(error)
    if failure:
        errors.print(failure)
    success = registry.valid and not failure and not any(report.error for report in reports)
    if as_json:
        diagnostics = output.diagnostics_json(registry.diagnostics)
        pipelines = [_as_json(report) for report in reports]
        output.print_json({"success": success, "pipelines": pipelines, "error": failure, "diagnostics": diagnostics})
    return 0 if success else 1


def _wrong_backend(registry: "Registry", overrides: "Overrides", dry_run: bool) -> str | None:
    """A target that is meant for a laptop must not reach a workspace by accident."""
    project = registry.project
    declared = project.target.backend if project.target_name in project.settings.targets and not dry_run else None
    if (chosen := overrides.backend or declared) and not CAPABILITIES[chosen].deploys_pipelines:
        return (
            f"The target {project.target_name} runs on Spark, which has nothing to deploy. "
            "Pass --target with a Databricks target, or --backend databricks."
        )
    return None


def _print(out: Console, report: "Rollout", with_settings: bool) -> None:
    wanted = report.wanted
    adopted = f"{wanted.group}, {wanted.layer or 'combined'}" if wanted.id else wanted.name
    name = report.spec.get("name", adopted) + (f" ({report.id})" if report.id else "")
    tables = [dataset.name for dataset in report.wanted.datasets]
    status = (report.status, "bold red" if report.status == "failed" else "green")
    out.print(Text.assemble((name, "bold"), " ", status, f", {output.counted(len(tables), 'table')}"))
    if with_settings:
        out.print(f"  tables: {', '.join(tables)}")
        for key, value in report.spec.items():
            out.print(f"  {key}: {json.dumps(value)}")
    for note in report.notes:
        out.print(f"  note: {note}", style="yellow")
    if report.error:
        out.print(f"  {report.error}", style="red")


def _as_json(report: "Rollout") -> dict[str, object]:
    return {
        "name": report.spec.get("name", report.wanted.name),
        "group": report.wanted.group,
        "layer": report.wanted.layer,
        "tables": [dataset.table.name for dataset in report.wanted.datasets],
        "settings": report.spec,
        "id": report.id,
        "status": report.status,
        "notes": report.notes,
        "error": report.error,
    }
