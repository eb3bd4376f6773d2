from collections.abc import Collection
from pathlib import Path
from textwrap import indent
from typing import Literal

import typer
from rich.console import Console
from rich.text import Text

from sdp_dagster.backends import applied_version
from sdp_dagster.changes import render
from sdp_dagster.changes.earlier import BrokenVersion, UnknownVersion, earlier_version
from sdp_dagster.changes.guard import Guard
from sdp_dagster.changes.plan import ProjectVersion, TableChange, plan
from sdp_dagster.cli import output
from sdp_dagster.errors import EngineError
from sdp_dagster.project.project import Overrides
from sdp_dagster.project.registry import read_project

_COLOURS = {"full_refresh": "bold red", "removed": "yellow", "moved": "yellow", "added": "green", "forward": "cyan"}


def run(
    path: Path,
    overrides: Overrides,
    against: str | None,
    fail_on: Collection[str],
    style: Literal["text", "json", "markdown"],
) -> int:
    registry, errors = read_project(path, overrides), output.console(stderr=True)
    output.print_diagnostics(errors, registry.diagnostics)
    changes: list[TableChange] = []
    notes: list[str] = []
    failure = None if registry.valid else "There is no plan, because the project has errors."
    try:
        if registry.valid:
            old, notes = (
                (applied_version(registry), []) if against is None else earlier_version(registry.project, against)
            )
            changes = plan(old, ProjectVersion.of(registry))
    except UnknownVersion as error:
        raise typer.BadParameter(str(error), param_hint="--against") from None
    except (BrokenVersion, EngineError) as error:
        failure = str(error)
    resets = [change.name for change in changes if change.change == "full_refresh"]
    command = Guard(registry).command(resets) if resets else None
    if style == "json":
        tables, diagnostics = list(map(render.as_json, changes)), output.diagnostics_json(registry.diagnostics)
        output.print_json({"tables": tables, "notes": notes, "error": failure, "diagnostics": diagnostics})
    elif style == "markdown":
        output.console().out(
            f"### No plan\n\n{indent(failure, '    ')}" if failure else render.markdown(changes, notes, command)
        )
    elif not failure:
        _print(output.console(), changes, notes, command)
    gated = [change.name for change in changes if set(fail_on).intersection(change.kinds)]
    if failure or gated:
        errors.print(failure or f"--fail-on {','.join(fail_on)}: {render.some(gated)}", soft_wrap=True)
    return 1 if failure or gated else 0


def _print(out: Console, changes: list[TableChange], notes: list[str], command: str | None) -> None:
    for note in notes:
        out.print(note, style="yellow", soft_wrap=True)
    for change in render.by_weight(changes):
        out.print(Text.assemble((change.name, "bold"), " ", (change.change, _COLOURS.get(change.change, "dim"))))
        for reason in change.reasons:
            out.print(f"  {reason}", style="red" if reason in change.warnings else None, soft_wrap=True)
        if change.dependants:
            label = "These start over with it" if change.change == "full_refresh" else "Dependants"
            out.print(f"  {label}: {render.some(change.dependants)}", soft_wrap=True)
    out.print(f"\n{render.summary(changes)}" if changes else render.summary(changes))
    if command:
        out.print(f"To do the full refresh: {command}", soft_wrap=True)
