"""Follows columns from DDL files through the graph, and reports names that cannot exist."""

from collections.abc import Iterable

from sdp_dagster.onboarding import sql
from sdp_dagster.onboarding.ddl import DdlError, parse_schema
from sdp_dagster.onboarding.diagnostics import Diagnostics, closest, quoted
from sdp_dagster.onboarding.fields import CDC_COLUMN_LISTS
from sdp_dagster.onboarding.rows import Declared
from sdp_runtime.spec import Field, Flow, Location, Source
from sdp_runtime.spec.files import partition_columns, rescue_column

# By their lower-case name. None while they are known only at run time.
Columns = dict[str, Field] | None


def _named(names: Iterable[str]) -> dict[str, Field]:
    """Columns whose type only Spark knows."""
    return {name.lower(): Field(name, "") for name in names}


def _typed(fields: Iterable[Field]) -> dict[str, Field]:
    return {field.name.lower(): field for field in fields}


def _members(field: Field) -> Columns:
    try:
        return _typed(parse_schema(field.type).fields) if field.type.startswith("struct<") else None
    except DdlError:
        return None


class ColumnChecker:
    def __init__(self, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        self._tables: dict[str, Columns] = {}

    def check(self, declared: Declared) -> None:
        """Takes parents first."""
        table = declared.table
        known: Columns = {} if declared.whole and table.flows else None
        for flow in table.flows if declared.whole else ():
            view = self._view(declared, flow)
            for rule in table.checks:
                if flow.primary or rule.action != "quarantine_copy":
                    what = f"The rule {quoted(rule.name)} of {table.name}"
                    self._require(view, sql.columns_used(rule.condition), rule.origin, what)
            if table.quarantine_of:
                view = view and view | _named(["_errors"] if table.expectations[0].action == "quarantine" else [])
            elif flow.cdc:
                view = self._merged(declared, flow, view)
            known = None if known is None or view is None else known | view
        for label in ("partition_columns", "cluster_by"):
            names = getattr(table, label)
            self._require(known, names, declared.at(label), f"The {label.replace('_', ' ')} setting of {table.name}")
            for name in names:
                if known and name.lower() in known and known[name.lower()].type.startswith(("array", "map", "struct")):
                    message = f"{table.name} cannot be laid out by {quoted(name)}, which is not a simple value."
                    self._diagnostics.error("bad-value", declared.at(label), message, "Choose another column.")
        self._tables[table.name] = known

    def _source(self, source: Source) -> Columns:
        if source.format == "delta":
            upstream = self._tables.get(source.table or "")
            feed = ("_change_type", "_commit_version", "_commit_timestamp") if source.flag("readChangeFeed") else ()
            return upstream and upstream | _named(feed)
        if source.format != "cloudFiles" or source.schema is None:
            return None
        added = [rescue_column(source), source.option("columnNameOfCorruptRecord"), *(partition_columns(source) or ())]
        if source.metadata:
            added += [source.metadata.struct_name, *source.metadata.columns]
        return _named(filter(None, added)) | _typed(source.schema.fields)

    def _view(self, declared: Declared, flow: Flow) -> Columns:
        source = self._source(flow.source)
        what = f"The transformation of {declared.table.owner}"
        view: dict[str, Field] = {}
        complete = True
        for text in flow.select:
            # An expression may use an alias from further up.
            visible = view | source if source and complete else None
            self._require(visible, sql.columns_used(text, select=True), declared.at(text), what)
            found = sql.selected(text)
            fields = list(_named(found.names).values())
            if found.star_except is not None:
                self._require(source, found.star_except, declared.at(text), what)
                fields = [field for key, field in (source or {}).items() if key not in _named(found.star_except)]
            complete &= not found.unknown and (found.star_except is None or source is not None)
            for field in fields:
                if field.name.lower() in view:
                    message = f"{what} gives the column {quoted(field.name)} twice."
                    fix = "Rename one, or write `* EXCEPT (column)`."
                    self._diagnostics.error("duplicate-name", declared.at(text), message, fix)
                view[field.name.lower()] = field
        for text in flow.where:
            # A filter can still use a column that the select left out.
            self._require(
                source | view if source and complete else None, sql.columns_used(text), declared.at(text), what
            )
        return source if not flow.select else view if complete else None

    def _merged(self, declared: Declared, flow: Flow, view: Columns) -> Columns:
        cdc = flow.cdc
        assert cdc is not None
        uses = {name: getattr(cdc, name) for pair in CDC_COLUMN_LISTS for name in pair}
        uses |= {"keys": cdc.keys, "sequence_by": cdc.sequence_by}
        for name in ("apply_as_deletes", "apply_as_truncates", "where"):
            uses[name] = sql.columns_used(getattr(cdc, name) or "true")
        for name, columns in uses.items():
            self._require(view, columns, declared.at(name), f'"{name}" of {declared.table.name}')
        kept = _named(cdc.column_list) or view
        if kept is None:
            return None
        interval = _named(("__START_AT", "__END_AT") if cdc.scd_type == 2 else ())
        return {key: name for key, name in kept.items() if key not in _named(cdc.except_column_list)} | interval

    def _require(self, known: Columns, names: Iterable[str | tuple[str, ...]], at: Location, what: str) -> None:
        for name in names if known else ():
            # A listed name with a dot is a column of that name, or a path into a struct.
            path = name if isinstance(name, tuple) else (name,) if name.lower() in (known or {}) else name.split(".")
            level = known
            for part in path:
                if not level or part == "*":
                    break
                if part.lower() not in level:
                    choices = [field.name for field in level.values()]
                    near = closest(part, choices)
                    fix = f'Did you mean "{near}"?' if near else f"The columns are: {', '.join(choices[:30])}."
                    message = f"{what} uses {quoted('.'.join(path))}, which is not a column there."
                    self._diagnostics.error("unknown-column", at, message, fix)
                    break
                level = _members(level[part.lower()])
