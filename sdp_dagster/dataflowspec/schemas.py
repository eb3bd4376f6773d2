"""DDL to Spark's schema JSON and back, without Spark."""

import json
from collections import deque
from functools import lru_cache
from typing import Any

from sqlglot.tokenizer_core import Token, TokenType

from sdp_dagster.project.expressions.ddl import DdlError, comments, parse_schema
from sdp_dagster.project.expressions.dialect import DIALECT
from sdp_dagster.project.reading.block import NAME
from sdp_runtime.spec import Schema
from sdp_runtime.spec.quoting import identifier, literal

_DDL_NAMES = {"integer": "int", "long": "bigint", "short": "smallint", "byte": "tinyint"}
_JSON_NAMES = {ddl: name for name, ddl in _DDL_NAMES.items()} | {
    "real": "float",
    "dec": "decimal",
    "numeric": "decimal",
    "character": "char",
    "timestamp_ltz": "timestamp",
}
_AFTER_TYPE = (TokenType.COMMA, TokenType.GT, TokenType.NOT, TokenType.COMMENT)


@lru_cache(maxsize=4096)
def to_json(ddl: str) -> str:
    """Takes the text of a parsed schema."""
    return json.dumps(_struct(deque(DIALECT.tokenize(ddl))), ensure_ascii=False)


@lru_cache(maxsize=4096)
def to_ddl(text: str) -> str:
    """Raises ValueError, KeyError or TypeError on anything but a struct's JSON."""
    fields = json.loads(text)["fields"]
    ddl = ",\n".join(_definition(field, " ", quote=False) for field in fields)
    try:
        parse_schema(ddl)
    except DdlError:
        # A nested field may be named like a keyword.
        return ",\n".join(_definition(field, " ", quote=True) for field in fields)
    return ddl


def survives(schema: Schema) -> bool:
    """Whether `plan` sees no change in the DDL that its JSON gives back."""
    try:
        back = parse_schema(to_ddl(to_json(schema.ddl)))
    except DdlError:
        return False
    return back.fields == schema.fields and comments(back.ddl) == comments(schema.ddl)


def _take(tokens: deque[Token], kind: TokenType) -> bool:
    return bool(tokens and tokens[0].token_type == kind and tokens.popleft())


def _struct(tokens: deque[Token]) -> dict[str, Any]:
    fields = []
    while tokens and not _take(tokens, TokenType.GT):
        name = tokens.popleft().text
        _take(tokens, TokenType.COLON)
        field = {"name": name, "type": _type(tokens), "nullable": True, "metadata": {}}
        while tokens and tokens[0].token_type not in (TokenType.COMMA, TokenType.GT):
            if _take(tokens, TokenType.NOT):
                field["nullable"] = False
            elif tokens.popleft().token_type == TokenType.COMMENT:
                # To the tokenizer, 'it''s' is two strings.
                parts = []
                while tokens and tokens[0].token_type == TokenType.STRING:
                    parts.append(tokens.popleft().text)
                field["metadata"] = {"comment": "'".join(parts)}
        _take(tokens, TokenType.COMMA)
        fields.append(field)
    return {"type": "struct", "fields": fields}


def _type(tokens: deque[Token]) -> Any:
    word = tokens.popleft().text.lower()
    if word == "struct":
        return _struct(tokens if _take(tokens, TokenType.LT) else deque())
    if word in ("array", "map") and _take(tokens, TokenType.LT):
        first = _type(tokens)
        second = _type(tokens) if _take(tokens, TokenType.COMMA) else None
        _take(tokens, TokenType.GT)
        if word == "array":
            return {"type": word, "elementType": first, "containsNull": True}
        return {"type": word, "keyType": first, "valueType": second, "valueContainsNull": True}
    word, sizes = _JSON_NAMES.get(word, word), []
    if _take(tokens, TokenType.L_PAREN):
        while tokens and not _take(tokens, TokenType.R_PAREN):
            sizes.append(tokens.popleft().text)
            _take(tokens, TokenType.COMMA)
    sizes += {"decimal": ["10", "0"], "time": ["6"]}.get(word, [])[len(sizes) :]
    words = [f"{word}({','.join(sizes)})" if sizes else word]
    while tokens and tokens[0].token_type not in _AFTER_TYPE:
        words.append(tokens.popleft().text.lower())
    return " ".join(words)


def _definition(field: Any, separator: str, quote: bool) -> str:
    name = field["name"] if NAME.fullmatch(field["name"]) and not quote else identifier(field["name"])
    text = f"{name}{separator}{_type_text(field['type'], quote)}"
    if not field.get("nullable", True):
        text += " NOT NULL"
    comment = (field.get("metadata") or {}).get("comment")
    return text if comment is None else f"{text} COMMENT {literal(comment)}"


def _type_text(kind: Any, quote: bool) -> str:
    if isinstance(kind, str):
        return _DDL_NAMES.get(kind, kind).upper()
    if kind["type"] == "array":
        return f"ARRAY<{_type_text(kind['elementType'], quote)}>"
    if kind["type"] == "map":
        return f"MAP<{_type_text(kind['keyType'], quote)}, {_type_text(kind['valueType'], quote)}>"
    return f"STRUCT<{', '.join(_definition(field, ': ', quote) for field in kind['fields'])}>"
