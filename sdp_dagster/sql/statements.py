"""The statements of one file, as tables, flows and views whose queries are still to be read."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from sdp_dagster.project.diagnostics import Refusal, quoted, shown
from sdp_dagster.project.documents.text import read_text
from sdp_dagster.project.reading.declared import Declared
from sdp_dagster.project.reading.scope import Scope
from sdp_dagster.project.settings.models import SqlFiles
from sdp_dagster.project.settings.pipelines import ANSI, TIMEZONE
from sdp_dagster.sql import script
from sdp_dagster.sql.auto_cdc import read_auto_cdc
from sdp_dagster.sql.clauses import read_clauses
from sdp_dagster.sql.cursor import Cursor, Text, tokenize
from sdp_dagster.sql.names import Defaults
from sdp_runtime.spec import Flow, Location, Session, Table
from sdp_runtime.spec.model import NO_STREAM

_KINDS = ("MATERIALIZED VIEW", "STREAMING TABLE", "FLOW")
_VIEW = "TEMPORARY VIEW"
_RETIRED = {
    "TEMPORARY STREAMING LIVE VIEW": _VIEW,
    "TEMPORARY LIVE VIEW": _VIEW,
    "STREAMING LIVE VIEW": _VIEW,
    "INCREMENTAL LIVE VIEW": _VIEW,
    "LIVE VIEW": _VIEW,
    "TEMPORARY STREAMING LIVE TABLE": "OR REFRESH PRIVATE STREAMING TABLE",
    "TEMPORARY STREAMING TABLE": "OR REFRESH PRIVATE STREAMING TABLE",
    "TEMPORARY LIVE TABLE": "OR REFRESH PRIVATE MATERIALIZED VIEW",
    "TEMPORARY MATERIALIZED VIEW": "OR REFRESH PRIVATE MATERIALIZED VIEW",
    "STREAMING LIVE TABLE": "OR REFRESH STREAMING TABLE",
    "INCREMENTAL LIVE TABLE": "OR REFRESH STREAMING TABLE",
    "LIVE TABLE": "OR REFRESH MATERIALIZED VIEW",
}


@dataclass
class Unread:
    """A query, and what its names mean."""

    cursor: Cursor
    defaults: Defaults


@dataclass
class Feed:
    """A query that feeds a table, before it is compiled."""

    target: str
    # Without its source and query.
    flow: Flow
    query: Unread
    places: dict[str, Location] = field(default_factory=dict)
    # Whether it is the AS of its table's own statement.
    is_inline: bool = False


@dataclass
class GroupStatements:
    """What a group's files define. Their order does not matter, as in a pipeline."""

    # Each with its entry in sdp.yml.
    tables: list[tuple[Declared, SqlFiles]] = field(default_factory=list)
    feeds: list[Feed] = field(default_factory=list)
    views: dict[str, Unread] = field(default_factory=dict)
    # False if a statement could not be read, so that what it defines is missing.
    whole: bool = True


class SqlFile:
    """Reads the statements of one SQL file."""

    def __init__(self, scope: Scope, entry: SqlFiles, defaults: Defaults, group: GroupStatements) -> None:
        self._scope, self._entry, self._defaults, self._group = scope, entry, defaults, group
        self._parameters: dict[str, str] = {}
        self._conf: dict[str, str] = {}
        self._set_at: dict[str, Location] = {}
        self._used: set[str] = set()

    def read(self, path: Path) -> None:
        diagnostics = self._scope.diagnostics
        text = read_text(self._scope.project.file_system, path, diagnostics, is_code=True)
        self._group.whole &= text is not None
        try:
            statements = list(script.statements(text, path)) if text is not None else None
        except Refusal as refusal:
            return self._refuse(refusal)
        if statements == []:
            diagnostics.warning("empty-file", Location(str(path)), "The file has no statement.", "Add one.")
        for statement in statements or ():
            try:
                self._statement(script.filled(statement, self._parameters, self._scope.project.variables, self._used))
            except Refusal as refusal:
                self._refuse(refusal)
        for name in self._set_at.keys() - self._used if self._group.whole else ():
            fix = f"Use ${{{name}}} below it. A setting starts with `spark.`; `ansi` and `timezone` are in sdp.yml."
            diagnostics.warning("no-effect", self._set_at[name], f"SET {name} has no effect.", fix)
        return None

    def _refuse(self, refusal: Refusal) -> None:
        self._group.whole = False
        self._scope.diagnostics.error(*refusal.args)

    def _statement(self, cursor: Cursor) -> None:
        at = cursor.at
        if cursor.sees("APPLY CHANGES"):
            fix = "Write CREATE FLOW name AS AUTO CDC INTO, and name the flow like its table to keep its checkpoint."
            raise Refusal("live-syntax", at, "APPLY CHANGES INTO is the old name of AUTO CDC INTO.", fix)
        word = cursor.expect("CREATE", "SET", "USE")
        if word != "CREATE":
            return self._set(cursor) if word == "SET" else self._use(cursor)
        cursor.take("OR REFRESH", "OR REPLACE")
        private = bool(cursor.take("PRIVATE"))
        if old := cursor.take(*_RETIRED):
            new = _RETIRED[old].replace("REFRESH M", "REFRESH PRIVATE M") if private else _RETIRED[old]
            raise Refusal("live-syntax", at, f"{old} is syntax that Lakeflow has retired.", f"Write CREATE {new}.")
        if cursor.sees("TABLE") or cursor.sees("VIEW"):
            fix = "Write MATERIALIZED VIEW, STREAMING TABLE or TEMPORARY VIEW."
            raise Refusal("not-supported", at, "A plain table or view cannot be defined here.", fix)
        kind = cursor.expect(*_KINDS[:2]) if private else cursor.take("TEMP VIEW") or cursor.expect(*_KINDS, _VIEW)
        if kind in _KINDS[:2]:
            return self._table(cursor, kind == _KINDS[0], private)
        return self._flow(cursor, at) if kind == "FLOW" else self._view(cursor, at)

    def _set(self, cursor: Cursor) -> None:
        at, name = cursor.at, cursor.until("=").text.strip("`")
        if not name or len(name.split()) > 1 or not cursor.take("=") or not cursor:
            raise Refusal("bad-sql", at, "SET takes a name and a value.", "Write SET name = value;")
        written = cursor.text
        if any(
            cursor.source.of(t).upper() in ("CREATE", "SET") and t.line > cursor.tokens[0].line for t in cursor.tokens
        ):
            raise Refusal("bad-sql", at, "The SET runs on into the next statement.", "End it with `;`.")
        self._parameters[name] = written
        if not name.startswith(("spark.", "pipelines.")):
            self._set_at[name] = at
            return
        value, settings = cursor.string("") if cursor.sees_string() else written, self._scope.project.settings
        own = {ANSI: ("ansi", str(settings.ansi)), TIMEZONE: ("timezone", settings.timezone)}.get(name)
        if own is None:
            self._conf = self._conf | {name: value}
        elif value.lower() != own[1].lower():
            raise Refusal("conflicting-settings", at, f"{name} is the project's to set.", f"Set `{own[0]}` in sdp.yml.")

    def _use(self, cursor: Cursor) -> None:
        is_catalog = cursor.take("CATALOG", "SCHEMA", "DATABASE") == "CATALOG"
        parts = [cursor.string("a name")] if cursor.sees_string() else cursor.path("a name")
        if len(parts) > (1 if is_catalog else 2):
            raise Refusal("bad-name", cursor.at, f"{quoted('.'.join(parts))} has too many parts.", "Correct it.")
        cursor.finish()
        # As in Spark, another catalog does not keep the schema.
        self._defaults = Defaults(parts[0]) if is_catalog else Defaults([self._defaults.catalog, *parts][-2], parts[-1])

    def _table(self, cursor: Cursor, is_view: bool, private: bool) -> None:
        cursor.take("IF NOT EXISTS")
        at, parts, settings = cursor.at, cursor.path("the table's name"), self._scope.project.settings
        name, session = self._defaults.full_name(parts, at), Session(settings.ansi, settings.timezone)
        table = Table(name, "gold", self._entry.group, "", session=session, private=private, origin=at)
        declared = replace(read_clauses(cursor, table, self._scope), written=parts[-1])
        if cursor.take("AS"):
            flow = Flow(None, NO_STREAM, "materialized" if is_view else "append", spark_conf=self._conf, origin=at)
            self._group.feeds.append(Feed(name, flow, Unread(cursor, self._defaults), is_inline=True))
        elif is_view:
            cursor.fail("AS and a query")
        self._group.tables.append((declared, self._entry))

    def _view(self, cursor: Cursor, at: Location) -> None:
        name = cursor.name("the view's name").lower()
        if cursor.sees("(") or cursor.sees("."):
            message = "A temporary view takes a plain name, and no columns or constraints."
            raise Refusal("not-supported", cursor.at, message, "Make it a PRIVATE table, or move them to its reader.")
        if cursor.take("COMMENT"):
            cursor.string("the comment")
        cursor.expect("AS")
        if other := self._group.views.get(name):
            raise Refusal("duplicate-name", at, f"The view {name} is also at {shown(other.cursor.at)}.", "Rename one.")
        self._group.views[name] = Unread(cursor, self._defaults)

    def _flow(self, cursor: Cursor, at: Location) -> None:
        name = cursor.path("the flow's name")[-1]
        comment = cursor.string("the comment") if cursor.take("COMMENT") else None
        cursor.expect("AS")
        merges = cursor.expect("INSERT", "AUTO CDC") == "AUTO CDC"
        once = bool(cursor.take("ONCE INTO", "INTO ONCE") or not cursor.expect("INTO"))
        target = self._defaults.full_name(cursor.path("the table's name"), at)
        # Lakeflow names a table's own flow like the table.
        is_own = name.lower() == target.rpartition(".")[2] and (merges or not once)
        flow = Flow(
            None if is_own else name,
            NO_STREAM,
            primary=is_own,
            once=once,
            spark_conf=self._conf,
            comment=comment,
            origin=at,
        )
        if not merges:
            cursor.expect("BY NAME")
            self._group.feeds.append(Feed(target, flow, Unread(cursor, self._defaults)))
            return
        cursor.expect("FROM")
        if cursor.sees("SNAPSHOT"):
            fix = "Define the table in an onboarding file, with `apply_changes_from_snapshot`."
            raise Refusal("not-supported", cursor.at, "AUTO CDC FROM SNAPSHOT is not read from SQL files.", fix)
        source = Text(f"SELECT * FROM {cursor.until('KEYS').text}", at)
        cdc, places = read_auto_cdc(cursor, self._scope)
        query = Unread(Cursor(source, tokenize(source.text)), self._defaults)
        self._group.feeds.append(Feed(target, replace(flow, kind="cdc", cdc=cdc), query, places))
