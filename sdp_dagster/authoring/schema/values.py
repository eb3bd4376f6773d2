"""JSON Schemas of single values. Files are read as text, so each takes every spelling that the reader does."""

import re
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

_SCALARS = ["string", "number", "boolean"]
_PLACEHOLDER = r"\{[A-Za-z_][A-Za-z0-9_.]*\}"
# Null, blank and empty all mean absent.
EMPTY: Json = {"type": ["null", "string", "array", "object"], "pattern": r"^\s*$", "maxItems": 0, "maxProperties": 0}
# To an editor, `{name}` without quotes is a map.
_BARE_PLACEHOLDER: Json = {"type": "object", "maxProperties": 1, "additionalProperties": {"type": "null"}}
DEFINITIONS: Json = {"absent": EMPTY, "absent_or_placeholder": {"anyOf": [EMPTY, _BARE_PLACEHOLDER]}}


def ref(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}


def escaped(text: str) -> str:
    """Unlike `re.escape`, valid in JavaScript too."""
    return re.sub(r"[\\^$.*+?()\[\]{}|]", lambda match: f"\\{match[0]}", text)


def one_of(words: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(escaped, words))})"


def any_case(words: Iterable[str]) -> str:
    """JSON Schema's patterns have no flags."""
    spelled = ("".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else escaped(c) for c in word) for word in words)
    return rf"^\s*(?:{'|'.join(spelled)})\s*$"


def also(usual: Json, *rare: Json) -> Json:
    """Editors complete the usual form and word their errors by it. `not` hides the others from them."""
    return {"anyOf": [usual, {"not": {"not": {"anyOf": list(rare)}}}]}


def text() -> Json:
    return also({"type": "string"}, {"type": _SCALARS}, ref("absent_or_placeholder"))


def choice(words: Iterable[str], placeholders: bool = True) -> Json:
    words = list(words)
    values = [int(word) if word.isdigit() else word for word in words]
    return _spelled({"enum": values}, words, placeholders)


def flag(words: Iterable[str], placeholders: bool = True) -> Json:
    return _spelled({"type": "boolean"}, words, placeholders, {"enum": [0, 1]})


def _spelled(usual: Json, words: Iterable[str], placeholders: bool, *more: Json) -> Json:
    pattern = f"{any_case(words)}|{_PLACEHOLDER}" if placeholders else any_case(words)
    absent = ref("absent_or_placeholder") if placeholders else {"type": "null"}
    return also(usual, {"type": "string", "pattern": pattern}, absent, *more)


def one_or_list(item: Json) -> Json:
    return {"anyOf": [{"type": "array", "items": item}, item]}


def refused(message: str, *unless: Json) -> Json:
    """For a key that the reader passes over only while it has no value."""
    null = {"type": "null", "errorMessage": message}
    return also(null, *unless) if unless else null


def described(schema: Json, description: str | None) -> Json:
    # Beside `$ref`, draft 7 ignores every other keyword.
    return (
        {"description": description, **({"allOf": [schema]} if "$ref" in schema else schema)} if description else schema
    )
