"""What a query has to remember of its streams, and what no stream allows."""

from collections.abc import Callable, Iterator

from sqlglot import exp

from sdp_dagster.project.diagnostics import Refusal
from sdp_dagster.project.expressions.dialect import DIALECT
from sdp_dagster.project.lineage.queries import common_table
from sdp_runtime.spec import Location

_CLAUSES = {"order": "ORDER BY", "limit": "LIMIT", "offset": "OFFSET", "qualify": "QUALIFY"}
_FIX = "Read whole tables in a MATERIALIZED VIEW, without STREAM. To keep a key's latest row, use AUTO CDC."


def state_of(streams: list[exp.Table], place: Callable[[exp.Expr], Location]) -> list[str]:
    """The steps with state, on the way from these tables to the query's result. Raises Refusal."""
    ways = [(table, node) for table in streams for node in _way(table)]
    streamed, steps = {id(node) for _, node in ways}, dict[int, str]()
    for table, node in ways:
        if what := _obstacle(node, streamed, any(step.startswith("GROUP") for step in steps.values())):
            raise Refusal("not-supported", place(table), f"The query has {what}, which a stream does not allow.", _FIX)
        if step := _state(node, streamed):
            steps[id(node)] = step
    return list(steps.values())


def _way(node: exp.Expr | None) -> Iterator[exp.Expr]:
    while node:
        yield node
        if isinstance(node, exp.CTE):
            for use in (other for other in node.root().find_all(exp.Table) if common_table(other) is node):
                yield from () if use.find_ancestor(exp.CTE) is node else _way(use)
            return
        node = node.parent


def _own(select: exp.Expr, kind: type[exp.Expr]) -> list[exp.Expr]:
    items = (*select.expressions, *filter(None, [select.args.get("having")])) if isinstance(select, exp.Select) else ()
    return [n for item in items for n in item.walk(prune=lambda n: isinstance(n, exp.Query)) if isinstance(n, kind)]


def _joins(node: exp.Expr, streamed: set[int]) -> Iterator[tuple[exp.Join, bool, bool]]:
    """Each with whether its left side streams, and its right. In brackets, joins hang on their first table."""
    joins = node.args.get("joins") or ()
    left = id(node.args.get("from_")) in streamed if isinstance(node, exp.Select) else None
    left = id(node.this) in streamed or not any(id(join) in streamed for join in joins) if left is None else left
    for join in joins:
        yield join, left, id(join) in streamed
        left |= id(join) in streamed


def _state(node: exp.Expr, streamed: set[int]) -> str:
    def text(*parts: exp.Expr) -> str:
        return ", ".join(part.unalias().sql(DIALECT, comments=False) for part in parts)

    steps = []
    if (group := node.args.get("group")) or _own(node, exp.AggFunc):
        # These say nothing of their columns.
        by_place = group and (group.args.get("all") or any(key.is_int for key in group.expressions))
        keys = text(group) if group else "GROUP BY ()"
        steps.append(f"{keys.strip()}: {text(*(node.expressions if by_place else _own(node, exp.AggFunc)))}")
    if node.args.get("distinct") and isinstance(node, exp.Select | exp.Union):
        steps.append(f"DISTINCT {text(*node.selects)}")
    for join in (join for join, left, right in _joins(node, streamed) if left and right):
        # It keeps the columns that are selected.
        condition = text(*filter(None, [join.args.get("on")]), *join.args.get("using") or ())
        steps.append(f"{join.side} {join.kind} JOIN ON {condition}: {text(*node.expressions)}".strip())
    return "; ".join(steps)


def _obstacle(node: exp.Expr, streamed: set[int], is_aggregated: bool) -> str | None:
    if isinstance(node, exp.SetOperation):
        is_union = isinstance(node, exp.Union)
        if not is_union or not {id(node.left), id(node.right)} <= streamed:
            return "a UNION with a whole table" if is_union else node.key.upper()
    if any(isinstance(p, exp.Pivot) and not p.args.get("unpivot") for p in node.args.get("pivots") or ()):
        return "PIVOT"
    for name, text in _CLAUSES.items():
        if node.args.get(name) and not (name == "order" and (is_aggregated or node.args.get("group"))):
            return text
    # Rows of a whole table that find no match would come again with each batch.
    for join, left, right in _joins(node, streamed):
        keeps_left = join.side in ("LEFT", "FULL") or join.kind in ("SEMI", "ANTI")
        if left != right and (keeps_left if right else join.side in ("RIGHT", "FULL")):
            return f"a {join.side or join.kind} JOIN"
    if isinstance(node, exp.Select) and not any(
        id(part) in streamed for part in (node.args.get("from_"), *node.args.get("joins", ()))
    ):
        return "a subquery"
    return "a window function" if _own(node, exp.Window) else None
