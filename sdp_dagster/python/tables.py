"""Adds the declarations of Python files to their group, beside those of its SQL."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

from sdp_dagster.project.diagnostics import Refusal, shown, some
from sdp_dagster.project.reading.declared import Declared
from sdp_dagster.project.reading.scope import Scope
from sdp_dagster.python.arguments import Arguments
from sdp_dagster.python.declarations import SQL, TABLE, Body, Declaration, Problem, Program, Read
from sdp_dagster.python.discovery import discover
from sdp_dagster.python.formulas import formulas
from sdp_dagster.python.reads import Call, FunctionCompiler
from sdp_dagster.python.uploads import add_uploads
from sdp_dagster.sql.compiled import Compiled, Names
from sdp_dagster.sql.group import Feed, Group, Unread, View
from sdp_dagster.sql.names import without_live
from sdp_dagster.sql.statements import flow_settings
from sdp_dagster.sql.tables import entry_settings
from sdp_runtime.spec import Cdc, Flow, Function, Hook, Session, Source, Table
from sdp_runtime.spec.formats import SINK_FORMATS
from sdp_runtime.spec.model import NO_STREAM
from sdp_runtime.spec.quoting import path_parts


def read_python_files(scope: Scope, groups: Mapping[str, Group]) -> None:
    project = scope.project
    for number in dict.fromkeys(project.python_files.values()):
        group = groups[project.settings.python[number].group]
        if project.overrides.no_python:
            at, group.whole = project.settings_file.at("python", number), False
            scope.diagnostics.note("no-effect", at, "With --no-python, the tables of Python files are left out.")
        else:
            _Entry(scope, number, group).read()


class _Entry:
    def __init__(self, scope: Scope, number: int, group: Group) -> None:
        project = scope.project
        self._scope, self._number, self._group, self._entry = scope, number, group, project.settings.python[number]
        self._first_defaults, configuration = entry_settings(project, "python", number)
        places = {"catalog": self._first_defaults.catalog or project.catalog, "schema": self._first_defaults.schema}
        known = {f"pipelines.{key}": value for key, value in {**places, "target": places["schema"]}.items() if value}
        files = tuple(str(path) for path, own in project.python_files.items() if own == number)
        self._program = Program(str(project.folder), files, known | project.variables | configuration, project.paths)
        self._configuration, self._conf = configuration, flow_settings(configuration)
        # Those of declarations that Spark passes over.
        self._skipped: set[str] = set()
        self._read: set[str] = set()

    def read(self) -> None:
        try:
            findings = discover(self._scope, self._program)
        except Refusal as refusal:
            return self._refuse(refusal)
        # With the declarations that need what has failed.
        problems: dict[Problem, list[str]] = {problem: [] for problem in findings.problems}
        for each in findings.declarations:
            for problem in filter(None, (each.obstacle, each.body.problem if each.body else None)):
                problems.setdefault(problem, []).append(each.key[1])
        for problem, names in problems.items():
            self._report(problem, names)
        add_uploads(self._scope, self._number, self._first_defaults, self._configuration, self._program, findings)
        self._read = {read.subject.lower() for each in findings.declarations if each.body for read in each.body.reads}
        # Flows last, since they need to know the sinks.
        for declaration in sorted(findings.declarations, key=lambda each: bool(each.key[2])):
            try:
                self._add(declaration)
            except Refusal as refusal:
                self._refuse(refusal)
        return None

    def _refuse(self, refusal: Refusal) -> None:
        self._group.whole = False
        self._scope.diagnostics.error(*refusal.args)

    def _report(self, problem: Problem, names: list[str]) -> None:
        if problem.is_error:
            self._refuse(Refusal(problem.code, problem.at, problem.cause, problem.fix))
        else:
            effect = f"It stops {some(names)}, with any dependants." if names else "It stops no table."
            self._scope.cannot_run(problem.at, problem.cause, effect)

    def _add(self, declaration: Declaration) -> None:
        (kind, name, target), at = declaration.key, declaration.at
        if target in self._skipped:
            return None
        if kind == "other" or (kind == "sink" and declaration.arguments.get("format") not in SINK_FORMATS):
            self._skipped.add(name)
            return self._scope.cannot_run(
                at, f"{name} is a hook, or a sink or flow of a kind that Databricks alone has.", "It is left out."
            )
        self._defaults = self._first_defaults.after_uses(declaration.uses, at)
        arguments = Arguments(self._scope, declaration)
        flow = Flow(None, NO_STREAM, spark_conf=self._conf | arguments.given.options("spark_conf"), origin=at)
        if kind in ("append_flow", "cdc", "snapshot"):
            return self._flow(declaration, arguments, flow)
        parts, settings = without_live(path_parts(name)), self._scope.project.settings
        is_hidden = kind in ("view", "sink")
        full = self._defaults.view_name(parts[-1]) if is_hidden else self._defaults.full_name(parts, at)
        # A view is in no catalog, so a table that is read may have its name.
        if kind == "view" and self._read & {full, full.partition(".")[2] if full.count(".") > 1 else full}:
            full += "_view"
        session = Session(settings.ansi, settings.timezone)
        table = Table(full, "gold", self._entry.group, "", session=session, private=is_hidden, origin=at)
        # A sink gets its rows from a table, so its flows feed one of its name.
        table = replace(table, sinks=(arguments.sink(name.lower()),)) if kind == "sink" else arguments.table(table)
        declared = Declared(table, written=parts[-1])
        if declaration.body:
            query = self._unread(declaration, declaration.body)
            feed = Feed(full, replace(flow, kind="materialized"), query, {}, True, kind != "materialized_view")
            if kind == "view":
                return self._group.add_view(parts[-1].lower(), View(feed, declared, self._entry, is_python=True))
            self._group.feeds.append(feed)
        return self._group.tables.append((declared, self._entry))

    def _flow(self, declaration: Declaration, arguments: Arguments, flow: Flow) -> None:
        (kind, name, target), given, at = declaration.key, arguments.given, declaration.at
        given.require("target", *([] if declaration.body else ["source"]))
        sinks = (
            {sink.name: d.table.name for d, _ in self._group.tables for sink in d.table.sinks}
            if declaration.body
            else {}
        )
        full = sinks.get(target.lower()) or self._defaults.full_name(path_parts(target), at)
        is_own = not name or name.lower() == full.rpartition(".")[2]
        flow = replace(flow, name=None if is_own else name, primary=is_own, once=given.flag("once"))
        if kind == "append_flow":
            assert declaration.body is not None
            query = self._unread(declaration, declaration.body)
            return self._group.feeds.append(Feed(full, replace(flow, comment=given.text("comment")), query))
        (cdc, select), source = arguments.cdc(), given.text("source") or ""
        merging: Literal["cdc", "snapshot"] = "cdc" if kind == "cdc" else "snapshot"
        query = (
            self._changes(declaration, source, cdc, select) if kind == "cdc" else self._snapshots(declaration, source)
        )
        return self._group.feeds.append(Feed(full, replace(flow, kind=merging, cdc=cdc), query))

    def _changes(self, declaration: Declaration, name: str, cdc: Cdc, select: tuple[str, ...]) -> Unread:
        read = Read(TABLE, name, True, at=declaration.at)
        body = Body("AUTO CDC", "", [read], [read], layers={read: (tuple(("", item) for item in select),)})
        unread = self._unread(declaration, body, select)

        def with_formulas(names: Names) -> Compiled:
            found = unread(names)
            return replace(
                found, function=found.function and replace(found.function, formulas=formulas(cdc, found.layers))
            )

        return with_formulas

    def _unread(self, declaration: Declaration, body: Body, select: tuple[str, ...] = ()) -> Unread:
        for read in (read for read in body.reads if read.format in (TABLE, SQL)):
            self._group.python_words.update(re.findall(r"\w+", read.subject.lower()))
        call, defaults = self._call(declaration, select), self._defaults
        return lambda names: FunctionCompiler(self._scope, defaults, body, call, names).compiled()

    def _call(self, declaration: Declaration, select: tuple[str, ...] = ()) -> Call:
        call = Call(self._program, declaration.file, declaration.key if declaration.body else None, select=select)
        if problem := declaration.obstacle:
            call.obstacle = f"{shown(problem.at)}: {problem.cause} A table's rules have to be known before a run."
        return call

    def _snapshots(self, declaration: Declaration, name: str) -> Unread:
        body, at, parts, defaults = declaration.body, declaration.at, path_parts(name), self._defaults
        self._group.snapshot_sources.add(parts[-1].lower())
        function = Function(
            body.name if body else "AUTO CDC", body.version if body else "", call=self._call(declaration)
        )

        def source(names: Names) -> Source:
            if body:
                hook = Hook(body.name, body.version, os.path.basename(at.file), "")
                return Source("snapshot", options={"allowEmptySnapshots": "true"}, reader=hook, origin=at)
            table = replace(defaults, private=names.private).full_name(parts, at, is_read=True)
            return Source("snapshot", table=table, data_format="delta", origin=at)

        return lambda names: Compiled([source(names)], function=function)
