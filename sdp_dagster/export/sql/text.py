"""Pieces of SQL as a reader wants them. The user's expressions change only in letter case."""

import re
from collections.abc import Iterable
from textwrap import indent

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from sdp_dagster.project.expressions.dialect import BUILDER_ERRORS, for_parsing, parse_tokens
from sdp_dagster.project.expressions.sql import BARE_FUNCTIONS, is_unit
from sdp_dagster.sql.cursor import STRINGS, tokenize
from sdp_runtime.spec.quoting import identifier, literal, path_parts
from sdp_runtime.spec.secrets import REFERENCE

_WORDS = re.compile(r"[A-Za-z_][A-Za-z0-9_]*(\s+[A-Za-z]+)*")
# They end or start a clause of Lakeflow's, which sqlglot does not know.
_CLAUSE_WORDS = {"keys", "columns", "stream", "once", "expect", "flow", "mask", "generated", "live", "watermark"}
_WIDTH = 100


def name(text: str) -> str:
    """In backticks only if it needs them."""
    is_plain = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text) and text.lower() not in _CLAUSE_WORDS | BARE_FUNCTIONS
    return text if is_plain and _is_free(text) else identifier(text)


def _is_free(word: str) -> bool:
    kind = tokenize(word)[0].token_type
    return kind == TokenType.VAR or kind.name in ("DATE", "TIMESTAMP", "TIMESTAMPTZ", "TEXT", "FORMAT", "KEY")


def dotted(path: str) -> str:
    return ".".join(map(name, path_parts(path)))


def names(columns: Iterable[str]) -> str:
    return ", ".join(map(name, columns))


def string(text: str) -> str:
    return literal(text).replace("\n", "\\n").replace("\r", "\\r")


def option(value: str) -> str:
    """A secret stays a reference."""
    parts = REFERENCE.split(value)
    pieces = []
    for at in range(0, len(parts), 3):
        pieces += [string(parts[at])] if parts[at] else []
        pieces += [f"SECRET({string(parts[at + 1])}, {string(parts[at + 2])})"] if parts[at + 1 :] else []
    return " || ".join(pieces) or "''"


def comment(text: str) -> str:
    return "\n".join(f"-- {line}".rstrip() for line in text.replace("${", "$ {").splitlines())


def nested(text: str) -> str:
    """Indented, unless a line break inside quotes forbids it."""
    quotes = (*STRINGS, TokenType.IDENTIFIER)
    is_safe = not any(t.token_type in quotes and "\n" in text[t.start : t.end + 1] for t in tokenize(text))
    return indent(text, "  ") if is_safe else text


def listed(head: str, items: list[str]) -> str:
    """`head(items)`, on one line if that is short."""
    line = f"{head}({', '.join(items)})"
    return line if len(line) <= _WIDTH and "\n" not in line else f"{head}(\n" + nested(",\n".join(items)) + "\n)"


def expression(text: str) -> str:
    """Without comments, one of which could swallow what follows."""
    return _upper(f"SELECT {text}", keep_comments=False)[len("SELECT ") :]


def query(text: str) -> str:
    return _upper(text, keep_comments=True)


def _upper(text: str, keep_comments: bool) -> str:
    tokens = tokenize(text)
    kept, pieces, offset = _names_in(tokens, text), [], 0
    for at, token in enumerate(tokens):
        if token.start < offset:
            continue  # `1L` is three tokens.
        gap, word = text[offset : token.start], text[token.start : token.end + 1]
        before, after = (tokens[i].token_type if 0 <= i < len(tokens) else None for i in (at - 1, at + 1))
        if kept is None:
            is_name = after != TokenType.L_PAREN and word.upper() not in _SURE_KEYWORDS
        else:
            is_name = token.start in kept or word in kept
        is_name |= before in (TokenType.DOT, TokenType.COLON) or after == TokenType.FARROW
        pieces.append(gap.replace("${", "$ {") if keep_comments or not gap.strip() else " ")
        if token.token_type == TokenType.STRING:
            word = word.replace("${", "$\\{")
        pieces.append(
            word.upper() if token.token_type == TokenType.NUMBER or (_WORDS.fullmatch(word) and not is_name) else word
        )
        offset = token.end + 1
    return "".join(pieces)


_SURE_KEYWORDS = {
    "AND",
    "AS",
    "CASE",
    "ELSE",
    "FROM",
    "IN",
    "IS",
    "NOT",
    "NULL",
    "OR",
    "SELECT",
    "THEN",
    "WHEN",
    "WHERE",
}


def _names_in(tokens: list[Token], text: str) -> set[int | str] | None:
    """Where they start, or their text where sqlglot has lost that. None if it cannot parse the text."""
    try:
        (tree,) = parse_tokens(for_parsing(tokens), text)
    except (SqlglotError, RecursionError, *BUILDER_ERRORS):
        return None
    found = tree.find_all(exp.Identifier) if tree else ()
    words = (n for n in found if not (isinstance(n.parent, exp.Column) and _is_keyword(n.parent, n)))
    return {node.meta.get("start", node.name) for node in words}


def _is_keyword(column: exp.Column, word: exp.Identifier) -> bool:
    is_first = isinstance(column.parent, exp.Anonymous) and column.index == 0
    return (
        not word.quoted
        and is_first
        and is_unit(column)
        and len(column.parent.expressions if column.parent else ()) == 3
    )
