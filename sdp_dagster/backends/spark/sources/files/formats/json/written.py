"""JSON values as they are written.

Spark's file reader gives a number or an object as it stands, when a string is wanted. `from_json` writes it anew:
12.50 becomes 12.5, long numbers lose digits, and spaces go. The text also shows which values Spark only guessed at.
"""

from collections.abc import Callable

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.spark.schemas import leaf_types

_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_COMMENT = r"//[^\n]*+|/\*(?:[^*]++|\*(?!/))*+\*/"
_GAP = rf"(?:\s++|{_COMMENT})*+"
# Java's patterns cannot call themselves. A deeper value is left as Spark gives it.
_DEPTH = 32


def _value() -> str:
    nested = "(?!)"
    for _ in range(_DEPTH):
        nested = rf"""[\[{{](?:[^\[\]{{}}"'/]++|{_STRING}|{_COMMENT}|{nested})*+[\]}}]"""
    return rf"""{_STRING}|[^\s\[\]{{}}"',:/]++|{nested}"""


_VALUE = _value()


def parts(text: Column) -> Column:
    """The items of an array. Of an object, its keys and values in turn."""
    return F.regexp_extract_all(text, F.lit(rf"(?s)(?:\A{_GAP}[\[{{]|\G(?!\A){_GAP}[,:]){_GAP}({_VALUE})"), 1)


def in_a_row(text: Column) -> Column:
    """The objects and arrays that a text consists of, or NULL if it has anything else."""
    one = rf"{_GAP}(?=[\[{{])({_VALUE})"
    return F.when(text.rlike(rf"(?s)\A(?:{one})++{_GAP}\z"), F.regexp_extract_all(text, F.lit(rf"(?s)\G{one}"), 1))


def members(text: Column) -> Column:
    """An object's `key` and `value` pairs. The values are as written."""

    def pairs(found: Column) -> Column:
        keys = F.filter(found, lambda _, i: i % 2 == 0)
        return F.transform(
            keys, lambda key, i: F.struct(_name(key).alias("key"), F.get(found, i * 2 + 1).alias("value"))
        )

    return let(parts(text), pairs)


def _name(key: Column) -> Column:
    decoded = F.from_json(F.concat(F.lit("["), key, F.lit("]")), "array<string>")[0]
    return F.when(key.contains("\\"), decoded).otherwise(F.regexp_replace(key, r"""\A["']|["']\z""", ""))


def let(value: Column, body: Callable[[Column], Column]) -> Column:
    """Works the value out once, however often the body uses it."""
    return F.transform(F.array(value), lambda named: body(named))[0]


def revised(
    value: Column, text: Column, kind: T.DataType, wanted: Callable[[T.DataType], object], leaf: Callable[..., Column]
) -> Column:
    """The parsed value, with `leaf(value, text, kind)` for each part of it whose type is `wanted`."""
    if not any(map(wanted, leaf_types(kind).values())):
        return value

    def member(found: Column, key: Column | str, part: Column, part_kind: T.DataType) -> Column:
        # Of a repeated key, the last counts.
        written = F.try_element_at(F.filter(found, lambda pair: pair["key"] == key), F.lit(-1))["value"]
        return revised(part, written, part_kind, wanted, leaf)

    if isinstance(kind, T.StructType):
        fields = kind.fields

        def struct(found: Column) -> Column:
            return F.struct(*(member(found, f.name, value[f.name], f.dataType).alias(f.name) for f in fields))

        return F.when(value.isNotNull(), let(members(text), struct))
    if isinstance(kind, T.MapType):
        inner = kind.valueType
        return let(members(text), lambda found: F.transform_values(value, lambda k, v: member(found, k, v, inner)))
    if isinstance(kind, T.ArrayType):
        item = kind.elementType
        return let(
            parts(text), lambda found: F.transform(value, lambda v, i: revised(v, F.get(found, i), item, wanted, leaf))
        )
    return let(text, lambda written: F.when(written.isNull(), value).otherwise(leaf(value, written, kind)))


def may_be_rewritten(value: Column, kind: T.DataType) -> Column | None:
    """Whether a string in it may have been a fraction, an object or an array. None if it has no string."""
    if not any(isinstance(leaf, T.StringType) for leaf in leaf_types(kind).values()):
        return None
    if isinstance(kind, T.StructType):
        found = (may_be_rewritten(value[field.name], field.dataType) for field in kind)
        return F.coalesce(*(F.when(each, True) for each in found if each is not None), F.lit(False))
    if isinstance(kind, T.ArrayType | T.MapType):
        items, item = (
            (value, kind.elementType) if isinstance(kind, T.ArrayType) else (F.map_values(value), kind.valueType)
        )
        return F.exists(items, lambda each: F.lit(may_be_rewritten(each, item)).cast("boolean"))
    is_fraction = value.contains(".") & value.rlike(r"\A-?\d++\.") | value.endswith("Infinity")
    return value.startswith("{") | value.startswith("[") | is_fraction
