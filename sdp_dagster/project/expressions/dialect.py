"""sqlglot, set up for Spark's expressions and types, and with a limit on its work."""

from typing import Any

import sqlglot.parser
from sqlglot import exp
from sqlglot.dialects.databricks import Databricks
from sqlglot.parsers.databricks import DatabricksParser
from sqlglot.tokenizer_core import Token, TokenType

# sqlglot reserves these for statements. In an expression, Spark takes them as column names.
_STATEMENT_WORDS = (
    "ALTER CALL CREATE DROP EXECUTE EXPLAIN FETCH GLOB GRANT INTO NOTNULL PREPARE QUALIFY RELEASE RENAME "
    "RETURNING REVOKE ROLLBACK SAVEPOINT SHOW UNCACHE VACUUM"
)
# What sqlglot raises when it trips over arguments that it did not expect.
BUILDER_ERRORS = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
# The classes of its optional compiled build cannot be extended.
_IS_COMPILED = not str(sqlglot.parser.__file__).endswith(".py")


class _Fragments(Databricks):
    class Tokenizer(Databricks.Tokenizer):
        KEYWORDS = {k: v for k, v in Databricks.Tokenizer.KEYWORDS.items() if k not in _STATEMENT_WORDS.split()}  # noqa: RUF012


DIALECT = _Fragments()


class _Bounded(DatabricksParser):
    """sqlglot reads some nested calls twice at each level, which for 30 levels would take days."""

    reread = 0

    def _warn_unsupported(self) -> None:
        """We report that ourselves."""

    def _retreat(self, index: Any) -> None:
        if index != self._index:
            self.reread += abs(self._index - index)
            if self.reread > 20_000 + 10 * len(self._tokens):
                # Not a ParseError, after which it would try the next reading.
                raise RecursionError
            self._advance(index - self._index)


class Parsing:
    """One use of the parser."""

    def __init__(self, tokens: list[Token], text: str) -> None:
        self._tokens, self._text = tokens, text
        self._parser = DIALECT.parser() if _IS_COMPILED else _Bounded(dialect=DIALECT)

    @property
    def effort(self) -> int:
        """In tokens."""
        return len(self._tokens) + int(getattr(self._parser, "reread", 0))

    def statements(self) -> list[exp.Expr | None]:
        return self._parser.parse(self._tokens, self._text)

    def into(self, kind: type[exp.Expr]) -> list[exp.Expr | None]:
        return self._parser.parse_into(kind, self._tokens, self._text)


def for_parsing(tokens: list[Token]) -> list[Token]:
    """A query's tokens without hints, and with `window` as the name that it is outside a WINDOW clause."""
    kept = [token for token in tokens if token.token_type != TokenType.HINT]
    for at, token in enumerate(kept):
        is_clause = [t.token_type for t in kept[at + 2 : at + 4]] == [TokenType.ALIAS, TokenType.L_PAREN]
        if token.token_type == TokenType.WINDOW and not is_clause:
            kept[at] = Token(TokenType.VAR, token.text, token.line, token.col, token.start, token.end)
    return kept
