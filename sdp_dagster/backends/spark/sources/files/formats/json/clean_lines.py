"""A regular expression for the lines that are one JSON object with only the schema's keys.

It finds tokens and leaves the syntax to the parser. Such a line needs one parse, where any other needs three.
"""

import json
from collections.abc import Callable

from pyspark.sql import types as T

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_SCALAR = rf"{_STRING}|[-+.\w]++"
_SPACE = r"[ \t\r\n]*+"
_SIMPLE = r'"[^"\\]*"|[-.0-9]+|null|true|false'
_ORDERED = 100
# How deep an object may be that is kept as text.
_TEXT_DEPTH = 4


# For a type, the pattern of the only values that it may have, if there is one.
Allowed = Callable[[T.DataType], str | None]


def plain_line(schema: T.StructType, allowed: Allowed) -> str:
    # Keys mostly come in the schema's order with simple values, which takes half the time to match.
    simple = [f for f in schema.fields[:_ORDERED] if not isinstance(f.dataType, T.StructType | T.ArrayType | T.MapType)]
    usual = "".join(rf'(?:"{_key(f)}": ?(?:{allowed(f.dataType) or _SIMPLE})(?:, ?|(?=\}})))?+' for f in simple)
    return rf"\A{_SPACE}{_object(schema, allowed, usual)}{_SPACE}\z"


def _key(field: T.StructField) -> str:
    return "".join(map(_escaped, json.dumps(field.name, ensure_ascii=False)[1:-1]))


def _object(schema: T.StructType, allowed: Allowed, first: str = "") -> str:
    # Columns of one kind share their value's pattern, which keeps a wide schema's short.
    by_value: dict[str, list[str]] = {}
    for field in schema:
        by_value.setdefault(_value(field.dataType, allowed), []).append(_key(field))
    members = (f'"(?:{"|".join(keys)})"{_SPACE}:{_SPACE}{value}' for value, keys in by_value.items())
    return _list("{", "|".join(members) or "(?!)", "}", first)


def _value(kind: T.DataType, allowed: Allowed) -> str:
    if isinstance(kind, T.StructType):
        return f"(?:null|{_object(kind, allowed)})"
    if isinstance(kind, T.ArrayType):
        return f"(?:null|{_list('[', _value(kind.elementType, allowed), ']')})"
    if isinstance(kind, T.MapType):
        return f"(?:null|{_list('{', f'{_STRING}{_SPACE}:{_SPACE}{_value(kind.valueType, allowed)}', '}')})"
    if pattern := allowed(kind):
        return rf"(?:{pattern})(?![-+.\w])"
    if not isinstance(kind, T.StringType | T.VariantType):
        return f"(?:{_SCALAR})"
    nested = "(?!)"
    for _ in range(_TEXT_DEPTH):
        nested = rf"[\[{{](?:[-+.\w\s,:]++|{_STRING}|{nested})*+[\]}}]"
    return f"(?:{_SCALAR}|{nested})"


def _list(start: str, item: str, end: str, first: str = "") -> str:
    return rf"\{start}{first}{_SPACE}(?:(?:{item}){_SPACE},?+{_SPACE})*+\{end}"


def _escaped(character: str) -> str:
    return character if character.isalnum() or not character.isascii() else f"\\x{ord(character):02x}"
