"""Bounds on the work and memory that reading a project may take.

A limit on each file is not enough: rows multiply the side files, aliases and variables that they share.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from sdp_runtime.spec import Location

MAX_BYTES = 64 << 20
MAX_DEPTH = 100
MAX_FLOWS = 20_000
# Characters of one value, DDL file or hook file.
MAX_TEXT = 1 << 20
# Keys and values of one file.
MAX_VALUES = 2_000_000
MAX_SETTINGS = 200_000

Kind = Literal[
    "bytes", "values", "entries", "filled", "tokens", "columns", "checks", "references", "problems", "spelling", "hints"
]


class _Limit(NamedTuple):
    base: int
    per_row: int
    # Follows "The project has more than".
    what: str
    fix: str = "Split it into several projects."


LIMITS: dict[Kind, _Limit] = {
    "bytes": _Limit(256 << 20, 0, "256 MiB of files", "Split it, or list only its files under `onboarding`."),
    "values": _Limit(3_000_000, 0, "{:,} keys and values"),
    "entries": _Limit(500_000, 0, "{:,} files and folders to search", "Narrow the patterns under `onboarding`."),
    "filled": _Limit(8_000_000, 5_000, "{:,} characters that variables fill in", "Shorten the variables."),
    "tokens": _Limit(500_000, 2_000, "{:,} tokens of SQL, DDL and Python"),
    "columns": _Limit(2_500_000, 0, "{:,} columns"),
    "checks": _Limit(500_000, 0, "{:,} checks"),
    "references": _Limit(1_000_000, 500, "{:,} uses of columns, expressions and settings"),
    "problems": _Limit(10_000, 5, "{:,} problems", "Correct those that are listed."),
    # These two count the pairs of characters that are compared to find a near name.
    "spelling": _Limit(200_000_000, 0, "a thousand unknown keys", "Remove them."),
    "hints": _Limit(40_000_000, 0, ""),
}


class LimitError(Exception):
    """Ends the reading."""

    def __init__(self, at: Location | None, message: str, fix: str) -> None:
        self.at, self.message, self.fix = at, message, fix


@dataclass
class Budget:
    rows: int = 0
    spent: Counter[Kind] = field(default_factory=Counter)
    # Work that is done, and so paid for, once in a reading.
    done: dict[Hashable, Any] = field(default_factory=dict)

    def limit(self, kind: Kind) -> int:
        return LIMITS[kind].base + LIMITS[kind].per_row * self.rows

    def affords(self, kind: Kind, amount: int) -> bool:
        self.spent[kind] += amount
        return self.spent[kind] <= self.limit(kind)


_budget: ContextVar[Budget | None] = ContextVar("budget", default=None)


@contextmanager
def counted() -> Iterator[Budget]:
    token = _budget.set(budget := Budget())
    try:
        yield budget
    finally:
        _budget.reset(token)


def current() -> Budget:
    """Outside a reading, nothing adds up."""
    return _budget.get() or Budget()


def spend(kind: Kind, amount: int, at: Location | None = None) -> None:
    budget = _budget.get()
    if budget and not budget.affords(kind, amount):
        what = LIMITS[kind].what.format(budget.limit(kind))
        raise LimitError(at, f"The project has more than {what}, so reading stopped here.", LIMITS[kind].fix)
