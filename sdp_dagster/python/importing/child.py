"""The process that imports an entry's files, calls their functions without Spark, and sends back what it has found."""

import ast
import os
import sys
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from multiprocessing.connection import Connection
from traceback import walk_stack
from typing import Any

from sdp_dagster.project.diagnostics import closest
from sdp_dagster.python.declarations import SQL, TABLE, Body, Declaration, Findings, Problem, Program, Read, Sql, Step
from sdp_dagster.python.importing.api import Declared
from sdp_dagster.python.importing.failures import MARK, Missing, Mistake, NeedsSpark, Unavailable, cause_of, place_of
from sdp_dagster.python.importing.loader import Loader
from sdp_dagster.python.importing.session import Session, as_ddl
from sdp_dagster.python.importing.symbols import STATEFUL, Column, Frame, NoSpark, Trace, symbolic_modules
from sdp_dagster.python.importing.uses import Uses, Walker
from sdp_runtime.spec import Location
from sdp_runtime.spec.secrets import reference

_READERS = ("table", "read", "read_stream", "readStream", "sql", "load", "csv", "json", "parquet")


class _Parent:
    """Answers for the project's files, which may be those of an earlier commit."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._answers = connection, dict[tuple[str, str], Any]()
        self.program: Program = connection.recv()
        self.findings = Findings()
        # What the present function has read of files and the environment.
        self.seen: list[Any] = []

    def ask(self, question: str, path: str) -> Any:
        if (question, path) not in self._answers:
            self._connection.send((question, path))
            self._answers[question, path] = self._connection.recv()
        self.seen += [self._answers[question, path]] if question == "read" else []
        return self._answers[question, path]

    def watch(self) -> None:
        """So that the cache knows what the answer depends on, in whichever way the code has read it."""

        def on_event(event: str, arguments: tuple[Any, ...]) -> None:
            if event in ("open", "os.listdir", "os.scandir") and isinstance(arguments[0], str | os.PathLike):
                path = os.path.abspath(arguments[0])
                is_project = path.startswith(self.program.folder) and not path.startswith(sys.prefix)
                is_project |= event != "open" and _is_users_call()
                writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
                if is_project and not writes and not path.endswith((".py", ".pyc")):
                    self.ask("read" if event == "open" else "list", path)

        real = type(os.environ).__getitem__

        def variable(environment: Any, name: str) -> Any:
            if _is_users_call():
                self.findings.environment.add(name)
            return real(environment, name)

        sys.addaudithook(on_event)
        type(os.environ).__getitem__ = variable  # type: ignore[method-assign]


def _is_users_call() -> bool:
    """Whether the user's own code has led to a hook, through two calls at most, as `getenv` and `get` are."""
    return any(MARK in frame.f_globals for frame, _ in islice(walk_stack(sys._getframe(2)), 3))


class _File:
    def __init__(self, parent: _Parent, file: str, modules: dict[str, dict[str, Any]]) -> None:
        self._parent, self._file, self._trace = parent, file, Trace()
        self._spark = Session(parent.program, self._frame, NoSpark(self._trace), reference)
        self._loader = Loader(parent.program, file, parent.ask, self._spark, modules)
        self._walker = Walker(parent.program.folder, lambda file: parent.ask("code", file), self._loader.modules)

    def add_to(self, findings: Findings) -> None:
        loader, self._parent.seen = self._loader, []
        self._top_files = self._parent.seen
        with suppress(OSError):
            os.chdir(os.path.dirname(self._file))
        try:
            loader.run()
        except SyntaxError as error:
            findings.problems.append(self._problem(error))
        for missing, is_kept in loader.failures:
            failure = vars(missing)["error"]
            hides_tables = self._walker.uses(missing).declares and not is_kept
            # A failed import is told of where it is used.
            is_idle = isinstance(failure, NeedsSpark | ImportError) and not loader.has_holes
            if hides_tables or not is_idle:
                problem = self._problem(failure)
                if hides_tables:
                    cause = f"{problem.cause} So not all the tables of its file are known."
                    problem = replace(problem, cause=cause, is_error=True)
                findings.problems.append(problem)
        self._effects = [self._spark.conf.changed.copy(), self._trace.registered.copy()]
        self._top = self._trace.steps.copy(), self._trace.named.copy()
        findings.declarations += map(self._declaration, loader.api.declared.copy())
        findings.roots[self._file] = loader.roots
        findings.settings |= {key for key, _ in self._spark.conf.asked}
        for name, module in loader.modules.items():
            if file := vars(module)[MARK]:
                findings.modules[file] = name.replace(".", "/") + (
                    "/__init__.py" if hasattr(module, "__path__") else ".py"
                )

    def _frame(self, read: Read) -> Frame:
        named = self._trace.named
        if read.format == TABLE and read.subject.lower() in named:
            return named[read.subject.lower()]
        used = [frame for name, frame in named.items() if read.format == SQL and name in read.subject.lower()]
        self._trace.reads.append(read)
        return Frame(self._trace, [read, *(other for frame in used for other in frame._reads)], used)

    def _declaration(self, declared: Declared) -> Declaration:
        arguments = {name: _plain(value) for name, value in declared.arguments.items() if value is not None}
        rules = [replace(rule, name=_plain(rule.name), condition=_plain(rule.condition)) for rule in declared.rules]
        body = self._body(declared) if declared.function else None
        obstacle = self._problem(declared.obstacle) if declared.obstacle else None
        return Declaration(declared.key, declared.at, self._file, arguments, rules, body, obstacle, declared.uses)

    def _body(self, declared: Declared) -> Body:
        trace, conf, function = self._trace, self._spark.conf, declared.function
        trace.reads, trace.steps, trace.named = [], self._top[0].copy(), self._top[1].copy()
        trace.may_guess, trace.has_guessed, self._parent.seen, asked = True, False, [], len(conf.asked)
        uses, result, problem = self._walker.uses(function), None, None
        try:
            # A snapshot's function is called only during an update, and a hook's not at all.
            result = None if declared.key[0] in ("snapshot", "other") else function()
            if not isinstance(result, Frame) and declared.key[0] not in ("snapshot", "other"):
                nodes = (node for tree, _ in islice(uses.code.values(), 1) for node in ast.walk(tree))
                fault = TypeError if any(isinstance(node, ast.Return | ast.Lambda) for node in nodes) else Mistake
                raise fault(f"The function returned {type(result).__name__}, and no DataFrame")
        except (Exception, SystemExit) as error:
            # After a guess, the fault may be the guess.
            if not isinstance(error, NeedsSpark) and (isinstance(error, Unavailable) or not trace.has_guessed):
                problem = self._problem(error, declared.at)
            trace.has_guessed = True
        # A value that only a run has may be passed on without a look at it.
        self._search(uses if trace.has_guessed else self._walker.uses(list(uses.missing.values())))
        reads = list(dict.fromkeys([*trace.reads, *uses.reads, *(result._reads if isinstance(result, Frame) else ())]))
        # Another package's object, such as a pandas frame, does not show all that it has read.
        files = [*self._parent.seen, *(self._top_files if uses.looks_outside else ())]
        version = self._walker.uses([function, conf.asked[asked:], files, self._effects]).version
        results = result._reads if isinstance(result, Frame) and not trace.has_guessed else reads
        named = {name: frame._reads for name, frame in trace.named.items()}
        name = getattr(function, "__name__", "function")
        layers = result._layers if isinstance(result, Frame) and not trace.has_guessed else {}
        facts = uses.uses_metadata, uses.looks_outside, problem, layers
        return Body(name, version, reads, [*results], trace.steps, named, *facts)

    def _search(self, uses: Uses) -> None:
        """Finds the reads and the stateful steps of code that could not be followed to its end."""
        steps, traced = [], {step.text.partition("(")[0] for step in self._trace.steps}
        for tree, visible in uses.code.values():
            names = dict(visible)
            for node in sorted((n for n in ast.walk(tree) if isinstance(n, ast.Assign | ast.Call)), key=_position):
                method = node.func.attr if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) else ""
                if isinstance(node, ast.Call) and method in STATEFUL and method not in traced:
                    steps.append(f"{method}({', '.join(map(ast.unparse, node.args))})")
                elif (
                    _is_read(node, names)
                    if method in _READERS
                    else not any(isinstance(n, ast.Call) for n in ast.walk(node))
                ):
                    statement = node if isinstance(node, ast.stmt) else ast.copy_location(ast.Expr(node), node)
                    with suppress(Exception):
                        exec(compile(ast.Module([statement], []), names[MARK], "exec"), names)
        self._trace.steps += [Step(text, (tuple(self._trace.reads),)) for text in steps]

    def _problem(self, error: BaseException, at: Location | None = None) -> Problem:
        if isinstance(error, SyntaxError):
            place = Location(error.filename or self._file, error.lineno or 1)
            return Problem("syntax", place, f"The file is not valid Python: {error.msg}.", is_error=True)
        place, cause = place_of(error) or at or Location(self._file), cause_of(error)
        if isinstance(error, Unavailable):
            return Problem(error.code, place, cause, error.code != "not-supported", error.fix)
        # With no name like it, it may be one that Databricks alone has.
        if isinstance(error, AttributeError) and (near := closest(error.name or "", dir(error.obj), 0.85)):
            return Problem("syntax", place, cause, True, f"Did you mean {near}?")
        if isinstance(error, NameError) and not self._loader.has_holes:
            return Problem("syntax", place, cause, True)
        return Problem(
            "not-supported",
            place,
            cause,
            fix="Correct it. If it reads a path, rewrite that with `--map` or a target's `paths`.",
        )


def _position(node: ast.Assign | ast.Call) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _is_read(node: ast.AST, names: dict[str, Any]) -> bool:
    """Whether a chain of calls starts at `spark` or `dlt`."""
    while isinstance(node, ast.Call | ast.Attribute):
        node = node.func if isinstance(node, ast.Call) else node.value
    start = names.get(node.id, names["__builtins__"].get(node.id)) if isinstance(node, ast.Name) else None
    return isinstance(start, Session) or getattr(start, "__dict__", {}).get("__name__") in ("dlt", "pyspark.pipelines")


def _plain(value: Any) -> Any:
    """What can be sent to the parent."""
    if isinstance(value, Column | Missing):
        return Sql(value._text if isinstance(value, Column) and value._is_sql else None)
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set):
        return list(map(_plain, sorted(value) if isinstance(value, set) else value))
    if hasattr(type(value), "fieldNames"):
        return as_ddl(value, with_rules=True)
    return None if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    parent, modules = _Parent(connection), symbolic_modules()
    parent.watch()
    # `StructType.fromDDL` asks it.
    vars(sys.modules["pyspark.sql.types"])["get_active_spark_context"] = lambda: NoSpark(Trace())
    for file in parent.program.files:
        _File(parent, file, modules).add_to(parent.findings)
    connection.send(parent.findings)
    # The code may have started threads.
    os._exit(0)


if __name__ == "__main__":
    main()
