"""What sqlglot passes over and Spark refuses: a word or a comma too many, or a list with nothing in it."""

from itertools import pairwise

from sqlglot.tokenizer_core import Token, TokenType

from sdp_dagster.sql.cursor import Refusal, Text

_ENDS = (TokenType.COMMA, TokenType.R_PAREN, None)
_CLAUSES = (TokenType.WHERE, TokenType.GROUP_BY, TokenType.HAVING, TokenType.ORDER_BY)
# By a token, those that cannot follow it. None is the end of the query.
_UNFINISHED = {
    TokenType.ALIAS: _ENDS,
    TokenType.USING: _ENDS,
    TokenType.SELECT: (TokenType.COMMA,),
    TokenType.GROUP_BY: (*_ENDS, *_CLAUSES),
    TokenType.COMMA: (*_ENDS, TokenType.FROM, TokenType.GROUP_BY, TokenType.ORDER_BY),
}
_NEVER_TWICE = (TokenType.FROM, TokenType.STREAM)
_LISTS = (TokenType.USING, TokenType.EXCEPT)


def refuse_slips(source: Text, tokens: list[Token]) -> None:
    if tokens[0].token_type == TokenType.ALIAS:
        raise Refusal("bad-sql", source.at(tokens[0].start), "There is one AS too many.", "Remove it.")
    # After a dot, a keyword is a name.
    kinds: list[TokenType | None] = [tokens[0].token_type]
    kinds += [TokenType.VAR if a.token_type == TokenType.DOT else b.token_type for a, b in pairwise(tokens)]
    kinds.append(None)
    for at, (kind, following) in enumerate(pairwise(kinds)):
        word = _name(tokens[at])
        if kind and following in _UNFINISHED.get(kind, ()):
            fix = "Remove the comma." if TokenType.COMMA in (kind, following) else "Add what is missing after it."
            place = f"before {_name(tokens[at + 1])}" if following else "at the end of the query"
            message = f"There is {word} {place}."
        elif kind == following and kind in _NEVER_TWICE:
            message, fix = f"There is one {word} too many.", "Remove it."
        elif kind in _LISTS and kinds[at + 1 : at + 3] == [TokenType.L_PAREN, TokenType.R_PAREN]:
            message, fix = f"The brackets after {word} are empty.", "Name a column in them."
        else:
            continue
        raise Refusal("bad-sql", source.at(tokens[at].start), message, fix)


def _name(token: Token) -> str:
    return {TokenType.COMMA: "a comma", TokenType.R_PAREN: "a closing bracket"}.get(
        token.token_type, token.text.upper()
    )
