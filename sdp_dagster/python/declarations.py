"""What importing Python files has found. It is passed between processes, and cached."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sdp_dagster.project.diagnostics import Code
from sdp_dagster.project.settings.paths import PathRewriter
from sdp_runtime.spec import Location
from sdp_runtime.spec.model import NOWHERE, Action

# The formats of a Read that are no format of Spark's.
TABLE, SQL = "(table)", "(sql)"
# A declaration's kind, name and target.
Key = tuple[str, str, str]
# The calls that make columns, in order. Each has names with their SQL, or something like it, or else whole items.
Layers = tuple[tuple[tuple[str, str], ...], ...]


@dataclass(frozen=True)
class Read:
    """One thing that a function asks `spark` or `dlt` for."""

    format: str
    # A table's name, a query or a path.
    subject: str
    is_stream: bool = False
    # With `schema`, as DDL.
    options: tuple[tuple[str, str], ...] = ()
    at: Location = field(default=NOWHERE, compare=False)


@dataclass(frozen=True)
class Step:
    """A call that needs state if the rows on each of its sides are a stream."""

    text: str
    sides: tuple[tuple[Read, ...], ...]


@dataclass(frozen=True)
class Problem:
    """Why a statement or a function failed."""

    code: Code
    at: Location
    cause: str
    # Whether it would fail on Databricks too, or hides tables.
    is_error: bool = False
    fix: str = "Correct it."


@dataclass
class Body:
    """What calling a function without Spark has shown."""

    name: str
    version: str
    reads: list[Read] = field(default_factory=list)
    # Those whose rows reach its result.
    results: list[Read] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    # The DataFrames that it has named, with what each reads.
    named: dict[str, tuple[Read, ...]] = field(default_factory=dict)
    uses_metadata: bool = False
    # It uses a package that may fetch data.
    looks_outside: bool = False
    problem: Problem | None = None
    # What the rows of each read go through. Empty if the code could not be followed.
    layers: dict[Read, Layers] = field(default_factory=dict)


@dataclass(frozen=True)
class Rule:
    """An expectation."""

    name: Any
    condition: Any
    action: Action
    at: Location


@dataclass(frozen=True)
class Sql:
    """An argument that was a Column. Without text, if it cannot be written in SQL."""

    text: str | None


@dataclass
class Declaration:
    """One call of the API."""

    key: Key
    at: Location
    # The listed file that made it, which may have left the call to a module.
    file: str
    arguments: dict[str, Any]
    rules: list[Rule] = field(default_factory=list)
    body: Body | None = None
    # Some of its decorators could not be evaluated, so it must not run without them.
    obstacle: Problem | None = None
    # What follows USE in the statements before it.
    uses: tuple[str, ...] = ()


@dataclass
class Findings:
    """The answer for one entry of sdp.yml."""

    declarations: list[Declaration] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    # By listed file, the folders in which it finds modules.
    roots: dict[str, list[str]] = field(default_factory=dict)
    # The files of its own modules, each with the path under which an import looks for it.
    modules: dict[str, str] = field(default_factory=dict)
    # The settings and environment variables that it has asked for.
    settings: set[str] = field(default_factory=set)
    environment: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Program:
    """The files of one entry of sdp.yml, with all that running them again needs."""

    folder: str
    files: tuple[str, ...]
    configuration: Mapping[str, str]
    paths: PathRewriter
    # What the file system has said, by question and path. So an earlier version runs with its own files.
    answers: dict[tuple[str, str], Any] = field(default_factory=dict)
    roots: dict[str, list[str]] = field(default_factory=dict)
