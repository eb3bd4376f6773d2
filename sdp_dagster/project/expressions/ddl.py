"""Spark schema strings: DDL files and schema hints."""

from functools import lru_cache
from itertools import accumulate

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from sdp_dagster.project.diagnostics import closest, quoted
from sdp_dagster.project.expressions.dialect import BUILDER_ERRORS, DIALECT, parse_tokens
from sdp_dagster.project.expressions.sql import cause, type_text
from sdp_runtime.spec import Field, Schema, SchemaHint

# sqlglot takes every database's type names, and Spark takes only these.
_TYPES = [
    "string",
    "varchar",
    "char",
    "character",
    "boolean",
    "binary",
    "tinyint",
    "byte",
    "smallint",
    "short",
    "int",
    "integer",
    "bigint",
    "long",
    "float",
    "real",
    "double",
    "decimal",
    "dec",
    "numeric",
    "date",
    "time",
    "timestamp",
    "timestamp_ltz",
    "timestamp_ntz",
    "interval",
    "array",
    "map",
    "struct",
    "variant",
    "void",
    "geometry",
    "geography",
]
_SIZED = (exp.DataType.Type.ARRAY, exp.DataType.Type.MAP, exp.DataType.Type.VARCHAR, exp.DataType.Type.CHAR)
# The parser's stack holds somewhat more.
_LEVELS = 50
_OPENING = (TokenType.LT, TokenType.L_PAREN)
_CLOSING = (TokenType.GT, TokenType.R_PAREN)
_SUFFIXES = ([TokenType.NOT, TokenType.NULL], [TokenType.COMMENT, TokenType.STRING])


class DdlError(Exception):
    """A schema that does not parse. `line` counts from the start of its text."""

    def __init__(self, line: int, message: str, fix: str = "Write `name TYPE, name TYPE`, as Spark does.") -> None:
        self.line, self.message, self.fix = line, message, fix


@lru_cache(maxsize=4096)
def parse_schema(text: str) -> Schema:
    tokens = _tokens(text)
    if [t.token_type for t in tokens[:2]] == [TokenType.STRUCT, TokenType.LT] and tokens[-1].text == ">":
        tokens = tokens[2:-1]
    fields: dict[str, Field] = {}
    definitions = []
    for name, *rest in _items(tokens):
        rest = rest[1:] if rest and rest[0].token_type == TokenType.COLON else rest
        if name.token_type == TokenType.STRING:
            raise DdlError(name.line, f"The name {quoted(name.text)} is in quotes.", "Put it in backticks.")
        if name.text.lower() in fields:
            raise DdlError(name.line, f"The column {quoted(name.text)} appears twice.", "Remove one.")
        fields[name.text.lower()] = Field(name.text, _type(text, name, rest))
        definitions.append(f"{_source(text, [name])} {_source(text, rest)}")
    return Schema(tuple(fields.values()), ",\n".join(definitions))


def struct_fields(kind: str) -> tuple[Field, ...]:
    """Empty for any other type."""
    try:
        return parse_schema(kind).fields if kind.startswith("struct<") else ()
    except DdlError:
        return ()


def canonical_type(text: str) -> str:
    return parse_schema(f"x {text}").fields[0].type


def comments(ddl: str) -> dict[str, list[str]]:
    """By column, those of its nested fields too. Takes the text of a parsed schema."""
    items = _items(_tokens(ddl))
    return {name.text.lower(): [t.text for t in rest if t.token_type == TokenType.STRING] for name, *rest in items}


def parse_hints(text: str) -> tuple[SchemaHint, ...]:
    hints = []
    for name, *rest in _items(_tokens(text)):
        path = [name.text]
        while len(rest) > 1 and rest[0].token_type == TokenType.DOT:
            path.append(rest[1].text)
            rest = rest[2:]
        rest = rest[1:] if rest and rest[0].token_type == TokenType.COLON else rest
        _type(text, name, rest)
        hints.append(SchemaHint(tuple(path), _source(text, _without_suffix(rest))))
    return tuple(hints)


def _tokens(text: str) -> list[Token]:
    try:
        tokens = DIALECT.tokenize(text)
    except SqlglotError as error:
        raise DdlError(1, f"The schema does not parse: {cause(error)}.") from None
    if not tokens:
        raise DdlError(1, "The schema is empty.")
    return tokens


def _items(tokens: list[Token]) -> list[list[Token]]:
    """Splits at the commas that are not inside a type."""
    items: list[list[Token]] = [[]]
    depth = 0
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        depth += (token.token_type in _OPENING) - (token.token_type in _CLOSING)
        is_comma = token.token_type == TokenType.COMMA
        if is_comma and (not items[-1] or following is None or following.token_type in _CLOSING):
            raise DdlError(token.line, "The schema has a comma with no column after or before it.", "Remove it.")
        if is_comma and depth == 0:
            items.append([])
        else:
            items[-1].append(token)
    if not items[-1]:
        raise DdlError(1, "The schema has no column.")
    return items


def _without_suffix(tokens: list[Token]) -> list[Token]:
    """Takes off NOT NULL and COMMENT '...'."""
    # To the tokenizer, 'it''s' is two strings.
    pairs = zip(tokens, [None, *tokens], strict=False)
    tokens = [t for t, before in pairs if not (before and t.token_type == before.token_type == TokenType.STRING)]
    while [t.token_type for t in tokens[-2:]] in _SUFFIXES:
        del tokens[-2:]
    return tokens


def _type(text: str, name: Token, tokens: list[Token]) -> str:
    """The type in one spelling, without comments."""
    tokens = _without_suffix(tokens)
    if not tokens:
        raise DdlError(name.line, f"The column {quoted(name.text)} has no type.")
    word = tokens[0].text.split(" ")[0]
    if word.lower() not in _TYPES:
        near = closest(word, _TYPES)
        fix = f"Did you mean {near.upper()}?" if near else "Use a Spark type. Put a name with spaces in backticks."
        raise DdlError(tokens[0].line, f"The column {quoted(name.text)} has the unknown type {quoted(word)}.", fix)
    try:
        return _spelled(_source(text, tokens))
    except DdlError as error:
        raise DdlError(name.line, error.message.replace("{name}", quoted(name.text), 1), error.fix) from None


@lru_cache(maxsize=4096)
def _spelled(text: str) -> str:
    """Most columns share a few types. In an error, `{name}` stands for the column."""
    try:
        (kind,) = parse_tokens(DIALECT.tokenize(text), text, exp.DataType)
        spelled = type_text(kind) if kind else ""
    except (SqlglotError, RecursionError, *BUILDER_ERRORS):
        kind = None
    if kind is None and max(accumulate((c == "<") - (c == ">") for c in text)) > _LEVELS:
        raise DdlError(1, "The type of {name} nests too deeply.", f"Use at most {_LEVELS} levels, or a STRING.")
    if kind is None or any(t.this == exp.DataType.Type.USERDEFINED for t in kind.find_all(exp.DataType)):
        fix = "Check its brackets and type names, and the comma after it."
        raise DdlError(1, f"The type of {{name}} does not parse: {quoted(text)}.", fix)
    for part in kind.find_all(exp.DataType):
        if part.is_type(*_SIZED) and not part.expressions:
            message = "The type of {name} lacks a length or an element type."
            raise DdlError(1, message, "Write it like VARCHAR(20), ARRAY<INT> or MAP<STRING, INT>.")
        sizes = [size.name for size in part.expressions if isinstance(size, exp.DataTypeParam)]
        if part.is_type(*_SIZED, exp.DataType.Type.DECIMAL) and not all(s.isascii() and s.isdecimal() for s in sizes):
            raise DdlError(1, "The size of {name} is not a whole number.", "Write it like DECIMAL(10, 2).")
        if part.this == exp.DataType.Type.DECIMAL and any(_is_too_wide(size.name) for size in part.expressions):
            raise DdlError(1, "The decimal {name} is too wide.", "Use at most 38 digits.")
    return spelled


def _is_too_wide(digits: str) -> bool:
    return digits.isdecimal() and (len(digits) > 20 or int(digits) > 38)


def _source(text: str, tokens: list[Token]) -> str:
    return text[tokens[0].start : tokens[-1].end + 1]
