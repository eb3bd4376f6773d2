"""How `materialize` shows a run: a live view on a terminal, plain lines elsewhere."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress as Live
from rich.progress import SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.text import Text

from sdp_dagster.backends.base import Progress
from sdp_dagster.cli import output
from sdp_dagster.project.diagnostics import shown
from sdp_dagster.project.registry import Registry
from sdp_dagster.result import NOT_VALIDATED, TableResult

_COLOURS = {"updated": "green", "unchanged": "dim", "failed": "bold red", "skipped": "yellow"}
_COUNTS = {"read": "rows_read", "written": "rows_written", "dropped": "rows_dropped", "quarantined": "rows_quarantined"}


class Messages(Progress):
    """Prints what a command has to say on its way."""

    def __init__(self, out: Console) -> None:
        self._out = out

    def log(self, message: str) -> None:
        self._out.print(message, style="dim")


class _Lines(Messages):
    def __init__(self, out: Console, total: int, live: Live, dry_run: bool) -> None:
        super().__init__(out)
        self._total = total
        self._done = 0
        self._live = live
        self._dry_run = dry_run
        self._running: dict[str, TaskID] = {}

    def started(self, name: str) -> None:
        self._running[name] = self._live.add_task(name, total=None)

    def finished(self, result: TableResult) -> None:
        if result.name in self._running:
            self._live.remove_task(self._running.pop(result.name))
        self._done += 1
        written = result.counts.get("rows_written") if result.status == "updated" else None
        status = (_dry_outcome(result) if self._dry_run else result.status, _COLOURS[result.status])
        line = Text.assemble(f"[{self._done}/{self._total}] {result.name} ", status)
        if deleted := result.counts.get("rows_deleted"):
            line += f", {deleted} deleted"
        self._out.print(line + ("" if written is None else f", {output.counted(written, 'row')}"))
        # The summary ends with the warnings.
        for note in (note for note in result.notes if note not in result.warnings):
            self._out.print(f"  note: {note}", style="yellow")


@contextmanager
def progress(out: Console, total: int, dry_run: bool) -> Iterator[Progress]:
    columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
    live = Live(*columns, console=out, transient=True, disable=not out.is_terminal)
    with live:
        yield _Lines(out, total, live, dry_run)


def print_summary(out: Console, registry: Registry, results: list[TableResult], dry_run: bool) -> None:
    tables = output.table("table", "status", *_COUNTS, "total", numbers=[*_COUNTS, "total"])
    checks = output.table("table", "check", "action", "result", "failed rows", numbers=["failed rows"])
    errors = defaultdict(list)
    for result in results:
        numbers = (str(result.counts.get(name, "")) for name in _COUNTS.values())
        total = str(result.facts.total_rows) if result.facts else ""
        tables.add_row(result.name, Text(result.status, _COLOURS[result.status]), *numbers, total)
        for rule in registry.tables[result.name].checks:
            count = result.checks.get(rule.check)
            found = registry.verdict(registry.tables[result.name], rule, count) if count else None
            bad = Text("FAILED", "bold red") if found and found.is_error else Text("warning", "yellow")
            verdict = Text("unknown", "dim") if found is None else Text("passed", "green") if found.passed else bad
            action = rule.action.removesuffix("_copy")
            checks.add_row(result.name, rule.check, action, verdict, str(count.failed) if count and count.exact else "")
        if result.error:
            errors[result.status, result.error].append(result.name)
        for sink in result.sinks:
            tables.add_row(
                f"  sink {sink.name}",
                Text(sink.status, _COLOURS[sink.status]),
                "",
                str(sink.counts.get("rows_written", "")),
            )
            if sink.error:
                errors[sink.status, sink.error].append(f"The sink {sink.name} of {result.name}")
    for grid in () if dry_run else (tables, checks):
        if grid.row_count:
            out.print()
            output.print_table(out, grid)
    for (status, error), names in errors.items():
        out.print(Text.assemble("\n", (f"{', '.join(names)} {status}:", _COLOURS[status]), f"\n  {error}"))
    outcomes = (_dry_outcome(result) if dry_run else result.status for result in results)
    totals = ", ".join(f"{n} {outcome}" for outcome, n in Counter(outcomes).items())
    if failed := sum(sink.status == "failed" for result in results for sink in result.sinks):
        totals += f"; {output.counted(failed, 'sink')} failed"
    out.print(f"\nDry run, no row was written: {totals}" if dry_run else f"\n{totals}")
    _print_warnings(out, registry, results)


def _print_warnings(out: Console, registry: Registry, results: list[TableResult]) -> None:
    lines = [(shown(d.at), d.message) for d in registry.diagnostics if d.severity == "warning"]
    for result in results:
        table = registry.tables[result.name]
        counted = ((rule, count) for rule in table.checks if (count := result.checks.get(rule.check)))
        verdicts = ((rule, count, registry.verdict(table, rule, count)) for rule, count in counted)
        lines += [(table.name, f"{r.check}: {count}") for r, count, v in verdicts if not v.passed and not v.is_error]
        # A strict run has them in its error.
        lines += [(table.name, text) for text in result.warnings if text not in (result.error or "")]
    if lines:
        out.print(f"\n{output.counted(len(lines), 'warning')}:", style="yellow")
    for place, text in lines:
        out.print(Text.assemble("  ", (place, "yellow"), f": {text}"))


def _dry_outcome(result: TableResult) -> str:
    if any(note.startswith(NOT_VALIDATED) for note in result.notes):
        return "not validated"
    return "valid" if result.ok else result.status
