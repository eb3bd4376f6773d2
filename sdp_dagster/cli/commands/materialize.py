import signal
from dataclasses import dataclass
from pathlib import Path

import typer

from sdp_dagster.cli import output
from sdp_dagster.cli.junit import write_report
from sdp_dagster.errors import EngineError
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import Registry, read_project
from sdp_dagster.result import TableResult


@dataclass(frozen=True)
class Request:
    select: str | None
    layer: str | None
    changed: bool
    full_refresh: bool
    dry_run: bool


def run(path: Path, overrides: Overrides, request: Request, junit: Path | None, as_json: bool) -> int:
    registry, errors = read_project(path, overrides), output.console(stderr=True)
    output.print_diagnostics(errors, registry.diagnostics)
    success, results = _launch(registry, request, as_json) if registry.valid else (False, [])
    try:
        if junit:
            write_report(junit, registry, results)
    except OSError as error:
        errors.print(f"Cannot write the report {junit}: {error.strerror}.", soft_wrap=True)
        success = False
    if as_json:
        tables = [_as_json(registry, result) for result in results]
        diagnostics = output.diagnostics_json(registry.diagnostics)
        output.print_json({"success": success, "tables": tables, "diagnostics": diagnostics})
    return 0 if success else 1


def _launch(registry: Registry, request: Request, as_json: bool) -> tuple[bool, list[TableResult]]:
    # Imported late, so that an invalid project is reported at once.
    from sdp_dagster.assets.launch import Launch, SelectionError
    from sdp_dagster.cli.progress import print_summary, progress

    out = output.console(stderr=as_json)
    try:
        launch = Launch(registry, request.select, request.layer)
    except SelectionError as error:
        raise typer.BadParameter(str(error), param_hint="--layer" if request.select is None else "--select") from None
    try:
        if request.changed:
            launch.keep_changed(request.full_refresh)
    except EngineError as error:
        output.console(stderr=True).print(str(error), soft_wrap=True)
        return False, [TableResult(name, "failed", error=str(error)) for name in launch.names]
    if not launch.names:
        out.print("No table needs a full refresh." if request.full_refresh else "No table has changed.")
        return True, []
    if request.dry_run:
        # A cancelled CI job must put the deployed code back too. In a run, Dagster sees to signals.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.default_int_handler)
    with output.stdout_reserved(as_json), progress(out, len(launch.names), request.dry_run) as observer:
        success, results = (launch.dry_run if request.dry_run else launch.run)(request.full_refresh, observer)
    if not as_json:
        print_summary(out, registry, results, request.dry_run)
    return success, results


def _as_json(registry: Registry, result: TableResult) -> dict[str, object]:
    table, checks = registry.tables[result.name], []
    for rule in table.checks:
        count = result.checks.get(rule.check)
        verdict = registry.verdict(table, rule, count) if count else None
        checks.append(
            {
                "name": rule.check,
                "passed": verdict and verdict.passed,
                "failed_rows": count.failed if count and count.exact else None,
                "severity": "error" if rule.action == "fail" or (verdict and verdict.is_error) else "warning",
            }
        )
    unknown = registry.lakeflow and result.status != "skipped"
    return {
        "name": result.name,
        "status": result.status,
        "rows_written": result.counts.get("rows_written", None if unknown else 0),
        "error": result.error,
        "checks": checks,
        "sinks": [
            {"name": s.name, "status": s.status, "rows_written": s.counts.get("rows_written"), "error": s.error}
            for s in result.sinks
        ],
        "notes": result.notes,
    }
