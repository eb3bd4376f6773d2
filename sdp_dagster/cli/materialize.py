import signal
from pathlib import Path

import typer

from sdp_dagster.cli import output
from sdp_dagster.onboarding.project import Overrides
from sdp_dagster.onboarding.registry import Registry, read_project
from sdp_runtime.result import TableResult


def run(
    path: Path,
    overrides: Overrides,
    select: str | None,
    layer: str | None,
    full_refresh: bool,
    dry_run: bool,
    as_json: bool,
) -> int:
    registry = read_project(path, overrides)
    output.print_diagnostics(output.console(stderr=True), registry.diagnostics)
    success, results = False, list[TableResult]()
    if dry_run and registry.project.backend == "spark":
        raise typer.BadParameter("It is not supported on Spark yet.", param_hint="--dry-run")
    if registry.valid:
        # Imported late, so that an invalid project is reported at once.
        from sdp_dagster.assets.launch import Launch, SelectionError
        from sdp_dagster.cli.progress import print_summary, progress

        try:
            launch = Launch(registry, select, layer)
        except SelectionError as error:
            raise typer.BadParameter(str(error), param_hint="--select" if select is not None else "--layer") from None
        if dry_run:
            # A cancelled CI job must put the deployed code back too. In a run, Dagster sees to signals.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        out = output.console(stderr=as_json)
        with output.stdout_reserved(as_json), progress(out, len(launch.names)) as observer:
            success, results = (launch.dry_run if dry_run else launch.run)(full_refresh, observer)
        if not as_json:
            print_summary(out, registry, results, dry_run)
    if as_json:
        output.print_json(
            {
                "success": success,
                "tables": [_as_json(registry, result) for result in results],
                "diagnostics": output.diagnostics_json(registry.diagnostics),
            }
        )
    return 0 if success else 1


def _as_json(registry: Registry, result: TableResult) -> dict[str, object]:
    counts = {rule.check: result.checks.get(rule.check) for rule in registry.tables[result.name].checks}
    return {
        "name": result.name,
        "status": result.status,
        "rows_written": result.counts.get(
            "rows_written", None if registry.lakeflow and result.status != "skipped" else 0
        ),
        "error": result.error,
        "checks": [
            {
                "name": name,
                "passed": count and count.failed == 0,
                "failed_rows": count.failed if count and count.exact else None,
            }
            for name, count in counts.items()
        ],
        "notes": result.notes,
    }
