"""A table as Lakeflow SQL statements."""

from collections.abc import Iterator

from sdp_dagster.export.sql import text
from sdp_dagster.export.sql.queries import Queries, Select
from sdp_dagster.project.expressions import sql
from sdp_dagster.project.lineage import tables as lineage
from sdp_dagster.project.lineage.columns import MORE, Known
from sdp_runtime.lakeflow.dataset import Dataset, rule_name
from sdp_runtime.spec import Cdc, Expectation, Flow, Table
from sdp_runtime.spec.formats.files import WIDENING_PROPERTY

_VIOLATION = {"warn": "", "drop": " ON VIOLATION DROP ROW", "fail": " ON VIOLATION FAIL UPDATE"}


def typed_columns(table: Table, known: Known) -> list[tuple[str, str]]:
    """Its column list, if it needs one and all types are known. Only there can a column have a comment."""
    columns = known[table.name].values()
    is_fixed = bool(table.columns) or (bool(table.column_comments) and not table.cdc)
    return [(c.name, c.type) for c in columns] if is_fixed and all(c.type and c != MORE for c in columns) else []


def twins(table: Table, flow: Flow, known: Known) -> list[int]:
    """The places among its query's columns at which an audit column comes a second time."""
    names = [column.name.lower() for column in lineage.query_answer(flow, known).columns] if flow.query else []
    return [at for at, name in enumerate(names) if name in names[:at] and name in table.audit_names]


class Statements:
    def __init__(self, dataset: Dataset, queries: Queries, known: Known) -> None:
        self._dataset, self._queries, self._known = dataset, queries, known
        self._table = dataset.table
        self._name = queries.table(dataset, dataset.table.name)

    def __iter__(self) -> Iterator[str]:
        table = self._table
        if table.quarantine:
            # Both tables read these.
            for flow in table.flows:
                yield _view(self._dataset.view_name(flow), self._queries.input(self._dataset, flow))
        own = None if table.cdc else next((flow for flow in table.flows if flow.primary and not flow.once), None)
        yield self._create() + (f"\nAS {self._rows(own)};" if own else ";")
        for flow in (flow for flow in table.flows if flow is not own):
            name = text.name(self._dataset.flow_name(flow) or table.name.rpartition(".")[2])
            head = f"CREATE FLOW {name}" + (f" COMMENT {text.string(flow.comment)}" if flow.comment else "")
            once = " ONCE" if flow.once and (table.cdc or not flow.cdc) else ""
            if not table.cdc:
                yield f"{head} AS\nINSERT{once} INTO {self._name} BY NAME\n{self._rows(flow)};"
                continue
            rows = self._rows(flow)
            if flow.kind == "snapshot":
                source = f"SNAPSHOT (\n{text.nested(str(rows))}\n)"
            elif rows == Select(rows.source) and rows.source.startswith("STREAM("):
                source = rows.source
            else:
                view = self._dataset.view_name(flow) + ("_valid" if table.quarantine else "")
                yield _view(view, rows)
                source = f"STREAM({text.name(view)})"
            assert flow.cdc is not None
            clauses = [f"{head} AS AUTO CDC{once} INTO {self._name}", f"FROM {source}", *_cdc(table.merging(flow.cdc))]
            yield "\n".join(clauses) + ";"

    def _create(self) -> str:
        table, comments = self._table, {name.lower(): t for name, t in self._table.column_comments.items() if t}
        kind = ("PRIVATE " if table.private else "") + ("MATERIALIZED VIEW" if table.is_view else "STREAMING TABLE")
        listed = [
            f"{text.name(name)} {text.expression(f'CAST(NULL AS {spelled})')[len('CAST(NULL AS ') : -1]}"
            + (f" COMMENT {text.string(comments[name.lower()])}" if name.lower() in comments else "")
            for name, spelled in typed_columns(table, self._known)
        ]
        listed += self._constraints()
        lines = [
            f"CREATE OR REFRESH {kind} {self._name}"
            + (" (\n" + text.nested(",\n".join(listed)) + "\n)" if listed else "")
        ]
        if table.partition_columns:
            lines.append(f"PARTITIONED BY ({text.names(table.partition_columns)})")
        elif table.cluster_by or table.cluster_by_auto:
            lines.append(
                "CLUSTER BY " + (f"({', '.join(map(text.dotted, table.cluster_by))})" if table.cluster_by else "AUTO")
            )
        lines += [f"COMMENT {text.string(table.comment)}"] if table.comment else []
        if properties := ({WIDENING_PROPERTY: "true"} if self._dataset.widens else {}) | dict(table.properties):
            lines.append(
                text.listed("TBLPROPERTIES ", [f"{text.string(k)} = {text.string(v)}" for k, v in properties.items()])
            )
        if table.row_filter and table.row_filter.policy:
            lines.append(f"WITH ROW FILTER {table.row_filter.text.split(None, 2)[2]}")
        return "\n".join(lines)

    def _constraints(self) -> Iterator[str]:
        for rule in self._table.checks if not any(flow.kind == "snapshot" for flow in self._table.flows) else ():
            # Beside CDC, a rule that moves rows is a filter, since on the target it might drop a delete.
            action = "drop" if rule.action == "quarantine" and not self._table.cdc else rule.action
            if action in _VIOLATION:
                yield f"CONSTRAINT {text.name(rule_name(rule))} EXPECT ({_holds(rule.condition)}){_VIOLATION[action]}"

    def _rows(self, flow: Flow) -> Select:
        table, view = self._table, text.name(self._dataset.view_name(flow))
        if table.quarantine or table.quarantine_of:
            rows = Select(view if flow.once and not flow.cdc else f"STREAM({view})")
        else:
            rows = self._as_declared(self._without_twins(self._queries.input(self._dataset, flow), flow), flow)
        moving = [rule for rule in table.expectations if rule.action == "quarantine"]
        removals = [_holds(condition) for condition in flow.cdc.removals] if flow.cdc else []
        if table.quarantine_of:
            rows = _quarantined(rows, table, moving, flow).keeping(
                *map(text.expression, filter(None, [table.predicate]))
            )
        else:
            tests = [table.predicate, *(rule.condition for rule in moving if flow.cdc)]
            tests += [r.condition for r in table.expectations if r.action == "drop" and flow.kind == "snapshot"]
            rows = rows.keeping(*(" OR ".join([text.expression(test), *removals]) for test in tests if test))
        return rows.selecting(*self._with_audit(flow))

    def _without_twins(self, rows: Select, flow: Flow) -> Select:
        if not (places := twins(self._table, flow, self._known)):
            return rows
        columns = enumerate(lineage.query_answer(flow, self._known).columns)
        names = [f"_twin_{at}" if at in places else text.name(column.name) for at, column in columns]
        source = f"(\n{text.nested(str(rows))}\n) AS joined ({', '.join(names)})"
        return Select(source, (f"* EXCEPT ({', '.join(names[at] for at in places)})",))

    def _as_declared(self, rows: Select, flow: Flow) -> Select:
        """Lakeflow wants a query to have the listed types, and the flag is worked out from them."""
        table, has = self._table, lineage.input_columns(flow, self._known)
        # A table's only flow gives all listed columns but the supplied ones, also where that is not known.
        sure = {c.name.lower() for c in table.columns if not table.flows[1:]} - {c.name for c in table.audit}
        given = (c for c in table.columns if c.name.lower() in (*has, *sure))
        listed = [c for c in given if has.get(c.name.lower(), MORE).type != c.type]
        casts = [text.expression(f"CAST({text.name(c.name)} AS {c.type}) AS {text.name(c.name)}") for c in listed]
        return rows.selecting(*casts, f"* EXCEPT ({text.names(c.name for c in listed)})") if listed else rows

    def _with_audit(self, flow: Flow) -> list[str]:
        has = lineage.input_columns(flow, self._known)
        moved = [name for name in self._table.audit_names if name in has]
        made = {
            c.name: f"{text.expression(c.expression)} AS {c.name}"
            for c in self._table.audit
            if c.renewed or c.name not in has
        }
        last = (made.get(name, name) for name in self._table.audit_names if name in made or name in has)
        return [f"* EXCEPT ({', '.join(moved)})" if moved else "*", *last]


def _view(name: str, rows: Select) -> str:
    return f"CREATE TEMPORARY VIEW {text.name(name)} AS\n{rows};"


def _holds(condition: str) -> str:
    """NULL fails here, and Lakeflow's documentation does not say what it does there."""
    shown = text.expression(condition)
    return shown if sql.is_null_test(condition) else f"COALESCE({shown}, FALSE)"


def _fails(condition: str) -> str:
    return f"NOT ({_holds(condition)})" if sql.is_null_test(condition) else f"NOT {_holds(condition)}"


def _quarantined(rows: Select, table: Table, moving: list[Expectation], flow: Flow) -> Select:
    if not moving:
        return rows.keeping(*(text.expression(rule.condition) for rule in table.expectations))
    errors = [
        f"IF({_holds(r.condition)}, NULL, "
        f"NAMED_STRUCT('name', {text.string(r.name)}, 'expression', {text.string(r.condition)}))"
        for r in moving
    ]
    breaks = " OR ".join(_fails(rule.condition) for rule in moving)
    bad = rows.keeping(breaks, *map(_fails, flow.cdc.removals if flow.cdc else ()))
    return bad.selecting("*", f"ARRAY_COMPACT({text.listed('ARRAY', errors)}) AS _errors")


def _cdc(cdc: Cdc) -> Iterator[str]:
    def chosen(only: tuple[str, ...], without: tuple[str, ...]) -> str:
        return text.names(only) if only else f"* EXCEPT ({text.names(without)})" if without else ""

    yield f"KEYS ({text.names(cdc.keys)})"
    if cdc.ignore_null_updates:
        narrowed = chosen(cdc.ignore_null_updates_column_list, cdc.ignore_null_updates_except_column_list)
        yield "IGNORE NULL UPDATES" + (narrowed and f" ON {narrowed}")
    for word, condition in (("DELETE", cdc.apply_as_deletes), ("TRUNCATE", cdc.apply_as_truncates)):
        yield from [f"APPLY AS {word} WHEN {text.expression(condition)}"] if condition else []
    if parts := ", ".join(map(text.dotted, cdc.sequence_by)):
        yield f"SEQUENCE BY STRUCT({parts})" if cdc.sequence_by[1:] else f"SEQUENCE BY {parts}"
    if stored := chosen(cdc.column_list, cdc.except_column_list):
        yield f"COLUMNS {stored}"
    yield f"STORED AS SCD TYPE {cdc.scd_type}"
    if cdc.scd_type == 2 and (tracked := chosen(cdc.track_history_column_list, cdc.track_history_except_column_list)):
        yield f"TRACK HISTORY ON {tracked}"
