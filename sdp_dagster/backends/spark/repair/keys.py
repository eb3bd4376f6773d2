"""Follows a key down the column lineage: which column holds it in each table, and spelt how.

The lineage is that of Spark's own plan, which is the same for a select, a hook, SQL and Python.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any

from pyspark.sql import types as T

from sdp_dagster.backends.spark.json_paths import for_spark
from sdp_dagster.backends.spark.sources.previews import Previews
from sdp_runtime.flows.transform import input_view
from sdp_runtime.spec import Flow

# By column, in lower case.
Keys = dict[str, set[str]]
# The key's values in a column, each with the number of the read that it comes from.
_Values = set[tuple[int, str]]
_MARK = "sdp.key"
# Any other function may give two keys one value, and then other people's rows would go too.
_SPELLINGS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(("Alias", "Cast", "UpCast", "Coalesce"), str),
    "StringTrim": str.strip,
    "Lower": str.lower,
    "Upper": str.upper,
}


def keys_in(flow: Flow, previews: Previews, above: dict[str, Keys], stored: Collection[str]) -> tuple[Keys, bool]:
    """`above` has the keys in the tables that it reads. Also says whether each read's reaches a `stored` column."""
    marked = {
        name: T.StructType([_marked(field, name, above[name]) for field in schema])
        for name, schema in previews.schemas.items()
        if schema and name in above and any(source.table == name for source in flow.sources)
    }
    if (rows := replace(previews, schemas=marked).of(flow)) is None:
        return {}, False
    # A column list only casts.
    rows = input_view(rows, replace(previews.table, columns=()), flow, for_spark)
    walk = _Walk(above)
    held = dict(zip(map(str.lower, rows.columns), walk.outputs(rows._jdf.queryExecution().analyzed()), strict=True))
    kept = {read for name in held.keys() & stored for read, _ in held[name]}
    return {name: {value for _, value in values} for name, values in held.items() if values}, len(kept) == walk.reads


def _marked(field: T.StructField, table: str, keys: Keys) -> T.StructField:
    """With where the key is, and not its value, which an error might show."""
    mark = {_MARK: [table, field.name.lower()]} if field.name.lower() in keys else {}
    return T.StructField(field.name, field.dataType, metadata=mark)


class _Walk:
    def __init__(self, above: dict[str, Keys]) -> None:
        self._above, self.reads = above, 0
        # The queries of WITH clauses, by their id.
        self._common: dict[int, Any] = {}

    def outputs(self, node: Any) -> list[_Values]:
        """For each of the node's columns, the values that are the key there."""
        kind, children = node.nodeName(), _each(node.children())
        if kind == "WithCTE":
            self._common |= {query.id(): query for query in children[:-1]}
            return self.outputs(children[-1])
        if kind == "CTERelationRef":
            return self.outputs(self._common[node.cteId()])
        # Those of a subquery only count as reads.
        inputs = [self.outputs(child) for child in (*children, *_each(node.subqueries()))][: len(children)]
        if kind == "Union":
            return [_shared(list(column)) for column in zip(*inputs, strict=True)]
        # By the id that Spark has given a column.
        held = {
            id: values
            for child, columns in zip(children, inputs, strict=True)
            for id, values in zip(_ids(child), columns, strict=True)
        }
        for expression in _each(node.expressions()):
            if expression.nodeName() == "Alias":
                held[expression.exprId().id()] = _values(expression, held) or self._by_mark(expression)
            elif kind == "Join" and node.joinType().sql() not in ("LEFT SEMI", "LEFT ANTI"):
                # What is joined to the key is the key too.
                for left, right in _equal_columns(expression):
                    held[left] = held[right] = held.get(left, set()) | held.get(right, set())
        return [held.get(id, set()) for id in _ids(node)]

    def _by_mark(self, alias: Any) -> _Values:
        """Only where the column starts. Spark hands the mark on, also through a union with other columns."""
        if not (metadata := alias.metadata()).contains(_MARK) or not alias.references().isEmpty():
            return set()
        table, column = metadata.getStringArray(_MARK)
        self.reads += 1
        return {(self.reads, value) for value in self._above[table][column]}


def _values(expression: Any, held: dict[int, _Values]) -> _Values:
    if (kind := expression.nodeName()) == "AttributeReference":
        return held.get(expression.exprId().id(), set())
    if kind not in _SPELLINGS:
        return set()
    given = _shared([_values(child, held) for child in _each(expression.children())])
    return {(read, _SPELLINGS[kind](value)) for read, value in given}


def _shared(alternatives: list[_Values]) -> _Values:
    """A column that may also come from elsewhere may hold someone else's key."""
    return set().union(*alternatives) if all(alternatives) else set()


def _equal_columns(condition: Any) -> Iterator[tuple[int, int]]:
    kind, sides = condition.nodeName(), _each(condition.children())
    if kind == "And":
        yield from (pair for side in sides for pair in _equal_columns(side))
    elif kind in ("EqualTo", "EqualNullSafe"):
        left, right = (side.child() if side.nodeName() == "Cast" else side for side in sides)
        if left.nodeName() == right.nodeName() == "AttributeReference":
            yield left.exprId().id(), right.exprId().id()


def _ids(node: Any) -> list[int]:
    return [column.exprId().id() for column in _each(node.output())]


def _each(sequence: Any) -> list[Any]:
    return [sequence.apply(at) for at in range(sequence.size())]
