"""Problems in a project, each with a place, a code and a fix."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from sdp_runtime.spec import Location
from sdp_runtime.spec.hashing import digest

Severity = Literal["error", "warning", "info"]
Code = Literal[
    "ambiguous-transformation",
    "bad-ddl",
    "bad-name",
    "bad-sql",
    "bad-value",
    "conflicting-settings",
    "convention",
    "cycle",
    "databricks-only",
    "duplicate-id",
    "duplicate-key",
    "duplicate-name",
    "duplicate-target",
    "empty-file",
    "encoding",
    "fetched-copy",
    "limit",
    "live-syntax",
    "local-path",
    "missing-environment",
    "missing-field",
    "missing-file",
    "name-collision",
    "no-effect",
    "no-transformation",
    "not-supported",
    "old-spelling",
    "outside-source",
    "placeholder",
    "quarantine-form",
    "quarantine-target",
    "sdp-meta-differs",
    "security-field",
    "stream-from-cdc",
    "syntax",
    "unknown-column",
    "unknown-field",
    "unknown-group",
    "unknown-table",
    "unknown-target",
]

# The warnings about a key that has no effect, and about a name that leads nowhere.
IGNORED_KEYS = ("duplicate-key", "missing-environment", "no-effect", "unknown-field")
LOOSE_ENDS = ("no-transformation", "outside-source", "quarantine-target", "unknown-group", "unknown-table")


def shown(at: Location) -> str:
    return f"{shown_file(at.file)}:{at.line}"


def shown_file(file: str | Path) -> str:
    path, here = Path(file), Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One error, warning or note about a line of a project."""

    severity: Severity
    code: Code
    at: Location
    message: str
    fix: str

    def __str__(self) -> str:
        return f"{shown(self.at)}: {self.severity}[{self.code}]\n  {self.message}\n  {self.fix}"

    @property
    def identity(self) -> str:
        """The same while the problem stays, wherever an edit moves it."""
        return digest([self.code, Path(self.at.file).name, re.sub(r"line \d+", "", self.message)])


class ProjectError(Exception):
    """The project has errors. `diagnostics` holds them, and its warnings."""

    def __init__(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.diagnostics = tuple(diagnostics)
        super().__init__("\n".join(str(d) for d in self.diagnostics if d.severity == "error"))


class Refusal(Exception):
    """An error that ends the reading of a file or a statement. Its arguments are those of `Diagnostics.error`."""

    def __init__(self, code: Code, at: Location, message: str, fix: str) -> None:
        super().__init__(code, at, message, fix)


@dataclass
class Diagnostics:
    """Collects the problems that reading a project finds."""

    # Rows that share a side file or a YAML anchor meet its problems again. The key keeps each problem once.
    _found: dict[object, Diagnostic] = field(default_factory=dict)
    _last: object = None
    # By a map and one of its keys: the problem of its lack, and the problem and spelling of a key that resembles it.
    _missing: dict[tuple[int, str], list[object]] = field(default_factory=dict)
    _misspelt: dict[tuple[int, str], tuple[object, str]] = field(default_factory=dict)

    def add(self, severity: Severity, code: Code, at: Location, message: str, fix: str) -> None:
        message = _shortened(message)
        key = self._last = message if severity == "info" else (code, at, message)
        self._found.setdefault(key, Diagnostic(severity, code, at, message, _shortened(fix)))

    def error(self, code: Code, at: Location, message: str, fix: str) -> None:
        self.add("error", code, at, message, fix)

    def warning(self, code: Code, at: Location, message: str, fix: str) -> None:
        self.add("warning", code, at, message, fix)

    def note(self, code: Code, at: Location, message: str, fix: str = "Nothing needs to change.") -> None:
        """Reported once per project, at its first place."""
        self.add("info", code, at, message, fix)

    def is_about_missing(self, name: tuple[int, str]) -> None:
        self._missing.setdefault(name, []).append(self._last)

    def is_about_misspelt(self, name: tuple[int, str], written: str) -> None:
        self._misspelt[name] = self._last, written

    def __len__(self) -> int:
        return len(self._found)

    def errors(self) -> list[Diagnostic]:
        return errors_in(self.in_order())

    def in_order(self) -> tuple[Diagnostic, ...]:
        found = dict(self._found)
        for name in self._missing.keys() & self._misspelt.keys():
            key, written = self._misspelt[name]
            for lack in self._missing[name]:
                found.pop(lack, None)
            subject = found[key].message.partition(quoted(written))[0]
            message = f'{subject}{quoted(written)} stands where "{name[1]}" is needed.'
            found[key] = replace(found[key], severity="error", code="missing-field", message=message)
        return tuple(sorted(found.values(), key=lambda d: d.at))


def errors_in(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    return [diagnostic for diagnostic in diagnostics if diagnostic.severity == "error"]


def closest(word: str, candidates: Iterable[str], cutoff: float = 0.75) -> str | None:
    """The candidate that the word may be a misspelling of."""
    return _closest(word, tuple(candidates), cutoff)


# Comparing is slow, and many rows may repeat one mistake.
@lru_cache(maxsize=1024)
def _closest(word: str, names: tuple[str, ...], cutoff: float) -> str | None:
    by_lower = {name[:200].lower(): name for name in names}
    matches = difflib.get_close_matches(word[:200].lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[matches[0]] if matches else None


def some(names: Sequence[str], limit: int = 5) -> str:
    """The first few names of a list, for a message."""
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def quoted(text: str, limit: int = 80) -> str:
    flat = " ".join(text[: limit * 100].split())
    return f'"{flat[:limit]}..."' if len(flat) > limit else f'"{flat}"'


def _shortened(text: str) -> str:
    return text if len(text) <= 2000 else f"{text[:1000]} ... {text[-500:]}"
