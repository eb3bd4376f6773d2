"""Printing that the commands share."""

import json
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from sdp_dagster.project.diagnostics import Diagnostic, shown, shown_file

_COLOURS = {"error": "bold red", "warning": "yellow", "info": "cyan"}
_LONG = 500


def console(stderr: bool = False) -> Console:
    """Prints names and values as they are, never as markup. Only a terminal has a width to fit tables to."""
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    width = None if stream.isatty() else 10_000
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width, soft_wrap=True)


def table(*headers: str, numbers: Iterable[str] = ()) -> Table:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        grid.add_column(Text(header), justify="right" if header in numbers else "left", overflow="fold")
    return grid


def print_table(out: Console, grid: Table) -> None:
    columns = [[str(cell) for cell in (column.header, *column.cells)] for column in grid.columns]
    if grid.row_count > _LONG and all(cell.isascii() and cell.isprintable() for cells in columns for cell in cells):
        _print_plainly(out, columns, [column.justify == "right" for column in grid.columns])
        return
    if out.is_terminal:
        out.print(grid, soft_wrap=False)
        return
    with out.capture() as captured:
        out.print(grid, soft_wrap=False)
    out.out("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _print_plainly(out: Console, columns: list[list[str]], to_the_right: list[bool]) -> None:
    """Gives a long table the same layout as rich does, which would take a millisecond a row."""
    widths = [max(map(len, cells)) for cells in columns]
    layout = "   ".join(
        f"{{:{'>' if right else '<'}{width}}}" for width, right in zip(widths, to_the_right, strict=True)
    )
    header, *lines = (layout.format(*row) for row in zip(*columns, strict=True))
    print("\n".join(line.rstrip() for line in (header, "─" * len(header), *lines)), file=out.file)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_diagnostics(out: Console, diagnostics: Iterable[Diagnostic]) -> None:
    for d in diagnostics:
        label = (f"{d.severity}[{d.code}]", _COLOURS[d.severity])
        out.print(Text.assemble(f"{shown(d.at)}: ", label, f"\n  {d.message}\n  {d.fix}"))


def print_annotations(out: Console, diagnostics: Iterable[Diagnostic]) -> None:
    """Prints diagnostics so that GitHub shows them on a pull request. Paths start at the repository's root."""

    def escaped(text: str, more: str = "") -> str:
        return text.translate({ord(c): f"%{ord(c):02X}" for c in "%\r\n" + more})

    root = Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd())
    for d in diagnostics:
        file = Path(d.at.file).relative_to(root) if Path(d.at.file).is_relative_to(root) else Path(d.at.file)
        level = "notice" if d.severity == "info" else d.severity
        place = f"file={escaped(str(file), ':,')},line={d.at.line},title={d.code}"
        out.out(f"::{level} {place}::{escaped(f'{d.message} {d.fix}')}")


def diagnostics_json(diagnostics: Iterable[Diagnostic]) -> list[dict[str, object]]:
    return [
        {
            "severity": d.severity,
            "code": d.code,
            "file": shown_file(d.at.file),
            "line": d.at.line,
            "message": f"{d.message} {d.fix}",
        }
        for d in diagnostics
    ]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


@contextmanager
def stdout_reserved(wanted: bool) -> Iterator[None]:
    """Sends to standard error whatever a library or the JVM prints."""
    if not wanted:
        yield
        return
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def finish(
    result: dict[str, object], notes: list[str], failure: str | None, diagnostics: list[Diagnostic], as_json: bool
) -> int:
    """Prints the outcome of a command that writes files or tables, and returns its exit status."""
    errors = console(stderr=True)
    print_diagnostics(errors, diagnostics)
    for note in notes:
        errors.print(f"note: {note}", style="yellow")
    if failure:
        errors.print(failure)
    if as_json:
        rest = {"notes": notes, "error": failure, "diagnostics": diagnostics_json(diagnostics)}
        print_json({"success": not failure, **result, **rest})
    return 1 if failure else 0


def print_rows(out: Console, rows: Sequence[str], columns: Sequence[str] = ()) -> None:
    """Takes JSON objects."""
    columns = columns or list(dict.fromkeys(name for row in rows for name in json.loads(row)))
    grid = table(*columns)
    for row in rows:
        # Top-level numbers keep the digits that Spark wrote.
        exact, values = json.loads(row, parse_float=str), json.loads(row)
        grid.add_row(*(_cell(exact.get(name), values.get(name)) for name in columns))
    print_table(out, grid)


def _cell(exact: object, value: object) -> str:
    return exact if isinstance(exact, str) else "NULL" if value is None else json.dumps(value, ensure_ascii=False)


def as_ascii(row: str) -> str:
    """Escapes other characters, so that JSON prints the same under any locale."""
    return "".join(c if c.isascii() else json.dumps(c)[1:-1] for c in row)
