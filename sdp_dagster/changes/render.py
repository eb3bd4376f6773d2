"""A plan as JSON, and as Markdown for a pull request."""

import re
from collections import Counter
from collections.abc import Sequence

from sdp_dagster.changes.plan import BY_WEIGHT, TableChange
from sdp_dagster.project.diagnostics import some

# GitHub takes 65,536 characters in a comment.
_MAX_TABLE = 50_000
NAMES_SHOWN = 20


def summary(changes: Sequence[TableChange]) -> str:
    counts = Counter(change.change for change in changes)
    resets = [change for change in changes if change.change == "full_refresh"]
    more = {name for change in resets for name in change.dependants} - {change.name for change in resets}
    parts = [f"{counts[kind]} {kind}" for kind in BY_WEIGHT if counts[kind]]
    parts[:1] = [f"{parts[0]} (and {len(more)} more that start over)"] if more else parts[:1]
    return ", ".join(parts) or "No table changes"


def by_weight(changes: Sequence[TableChange]) -> list[TableChange]:
    return sorted(changes, key=lambda change: BY_WEIGHT.index(change.change))


def as_json(change: TableChange) -> dict[str, object]:
    return {"name": change.name, "change": change.change, "reasons": change.reasons, "dependants": change.dependants}


def markdown(changes: Sequence[TableChange], notes: Sequence[str], command: str | None) -> str:
    lines = [f"### Plan: {_text(summary(changes))}", "", *(f"{_text(note)}\n" for note in notes)]
    lines += ["| Table | Change | Why | Dependants |", "|---|---|---|---|"] if changes else []
    size = 0
    for number, change in enumerate(by_weight(changes)):
        if size > _MAX_TABLE:
            lines += ["", f"And {len(changes) - number} more tables."]
            break
        kind = f"**{_text(change.change)}**" if change.change == "full_refresh" else change.change
        why = "<br>".join(f"**{_text(r)}**" if r in change.warnings else _text(r) for r in change.reasons)
        lines.append(f"| `{change.name}` | {kind} | {why} | {_text(some(change.dependants, NAMES_SHOWN))} |")
        size += len(lines[-1])
    if command and len(command) < 10_000:
        # Indented, it is a code block whatever it holds.
        lines += ["", "To do the full refresh:", "", *(f"    {line}" for line in command.splitlines())]
    return "\n".join(lines).rstrip()


def _text(text: str) -> str:
    """Names stay text: no markup, no end of the cell, and no mention of a user."""
    escaped = re.sub(r"([\\`*\[\]<>|&~$#!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9]))", r"\\\1", " ".join(text.split()))
    return escaped.replace("@", "@&#8203;")
