"""Follows a key down the column lineage: which column holds it in each table, and spelt how.

The lineage is that of Spark's own plan, which is the same for a select, a hook, SQL and Python.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from pyspark.sql import types as T

from sdp_dagster.backends.spark.json_paths import for_spark
from sdp_dagster.backends.spark.sources.previews import Previews
from sdp_runtime.flows.transform import input_view
from sdp_runtime.spec import Flow

# By column, in lower case.
Keys = dict[str, set[str]]
# By the id that Spark has given a column.
_Held = dict[int, set[str]]
_MARK = "sdp.key"
# Any other function may give two keys one value, and then other people's rows would go too.
_SPELLINGS: dict[str, Callable[[str], str]] = {
    **dict.fromkeys(("Alias", "Cast", "UpCast", "Coalesce"), str),
    "StringTrim": str.strip,
    "Lower": str.lower,
    "Upper": str.upper,
}


def keys_in(flow: Flow, previews: Previews, above: dict[str, Keys]) -> Keys:
    """`above` has the keys in the tables that it reads."""
    marked = {
        name: T.StructType([_marked(field, name, above[name]) for field in schema])
        for name, schema in previews.schemas.items()
        if schema and name in above and any(source.table == name for source in flow.sources)
    }
    if (rows := replace(previews, schemas=marked).of(flow)) is None:
        return {}
    # A column list only casts.
    rows = input_view(rows, replace(previews.table, columns=()), flow, for_spark)
    held = _Walk(above).outputs(rows._jdf.queryExecution().analyzed())
    return {name.lower(): values for name, values in zip(rows.columns, held, strict=True) if values}


def _marked(field: T.StructField, table: str, keys: Keys) -> T.StructField:
    """With where the key is, and not its value, which an error might show."""
    mark = {_MARK: [table, field.name.lower()]} if field.name.lower() in keys else {}
    return T.StructField(field.name, field.dataType, metadata=mark)


class _Walk:
    def __init__(self, above: dict[str, Keys]) -> None:
        self._above = above
        # The queries of WITH clauses, by their id.
        self._common: dict[int, list[set[str]]] = {}

    def outputs(self, node: Any) -> list[set[str]]:
        """For each of the node's columns, the values that are the key there."""
        kind, children = node.nodeName(), _each(node.children())
        if kind == "CTERelationRef":
            return self._common.get(node.cteId()) or [set() for _ in _ids(node)]
        inputs = [self.outputs(child) for child in children]
        if kind == "Union":
            return [_shared(list(column)) for column in zip(*inputs, strict=True)]
        if kind == "CTERelationDef":
            return self._common.setdefault(node.id(), inputs[0])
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

    def _by_mark(self, alias: Any) -> set[str]:
        """Only where the column starts. Spark hands the mark on, also through a union with other columns."""
        if not (metadata := alias.metadata()).contains(_MARK) or not alias.references().isEmpty():
            return set()
        table, column = metadata.getStringArray(_MARK)
        return set(self._above[table][column])


def _values(expression: Any, held: _Held) -> set[str]:
    if (kind := expression.nodeName()) == "AttributeReference":
        return held.get(expression.exprId().id(), set())
    if kind not in _SPELLINGS:
        return set()
    return set(map(_SPELLINGS[kind], _shared([_values(child, held) for child in _each(expression.children())])))


def _shared(alternatives: list[set[str]]) -> set[str]:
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
