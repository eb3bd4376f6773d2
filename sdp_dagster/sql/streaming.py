"""A stream is seen one batch at a time, so its query must treat each row alone."""

from sqlglot import exp

from sdp_dagster.project.diagnostics import Refusal
from sdp_dagster.project.lineage.queries import common_table
from sdp_runtime.spec import Location

_CLAUSES = {
    "group": "GROUP BY",
    "having": "HAVING",
    "distinct": "DISTINCT",
    "order": "ORDER BY",
    "limit": "LIMIT",
    "offset": "OFFSET",
    "qualify": "QUALIFY",
}
_FIX = "Make it a MATERIALIZED VIEW. To keep a key's latest row, use AUTO CDC."


def check_stream(table: exp.Expr, at: Location) -> None:
    """Follows the stream's rows to the query's result. Raises Refusal."""
    node = table
    came_from_join = False
    while parent := node.parent:
        if isinstance(parent, exp.CTE):
            uses = [other for other in parent.root().find_all(exp.Table) if common_table(other) is parent]
            if len(uses) != 1:
                message = f"The stream in {parent.alias} is read {len(uses)} times."
                raise Refusal("not-supported", at, message, "Read it once, or write a MATERIALIZED VIEW.")
            node = uses[0]
            continue
        if what := _across_rows(node, parent, came_from_join):
            message = f"The query has {what} over a stream, and a streaming table sees one batch at a time."
            fix = "Give each side its own CREATE FLOW ... INSERT INTO." if isinstance(parent, exp.Union) else _FIX
            raise Refusal("not-supported", at, message, fix)
        node, came_from_join = parent, isinstance(node, exp.Join)


def _across_rows(node: exp.Expr, parent: exp.Expr, came_from_join: bool) -> str | None:
    if isinstance(parent, exp.SetOperation):
        return parent.key.upper()
    if any(isinstance(p, exp.Pivot) and not p.args.get("unpivot") for p in node.args.get("pivots") or ()):
        return "PIVOT"
    if clause := next((text for name, text in _CLAUSES.items() if parent.args.get(name)), None):
        return clause
    # Rows of the other side that find no match would come again with each batch.
    if isinstance(node, exp.Join) and (node.side in ("LEFT", "FULL") or node.kind in ("SEMI", "ANTI")):
        return f"a {node.side or node.kind} JOIN"
    joins = parent.args.get("joins") or []
    later = joins[(node.index or 0) + 1 :] if isinstance(node, exp.Join) else joins
    # In brackets, the joins hang on their first table.
    later = [*later, *(node.args.get("joins") or ())] if isinstance(node, exp.Table) and not came_from_join else later
    if outer := next((join for join in later if join.side in ("RIGHT", "FULL")), None):
        return f"a {outer.side} JOIN"
    if not isinstance(parent, exp.Select):
        return None
    if not isinstance(node, exp.From | exp.Join):
        return "a subquery"
    own = (n for item in parent.expressions for n in item.walk(prune=lambda n: isinstance(n, exp.Query)))
    return "an aggregate or a window" if any(isinstance(n, exp.AggFunc | exp.Window) for n in own) else None
