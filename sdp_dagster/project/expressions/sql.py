"""Syntax and column references of SQL fragments."""

import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from sqlglot import exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from sdp_dagster.project.expressions.dialect import BUILDER_ERRORS, DIALECT, parse_tokens

# Functions that Spark lets one call without parentheses.
BARE_FUNCTIONS = {"current_date", "current_time", "current_timestamp", "current_user", "session_user", "user"}


MAX_LENGTH = 100_000
_WORD = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_BRACKETS = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
_SPANNING = (exp.Window, exp.AggFunc)
_NEGATING = (exp.Is, exp.Not, exp.Or)


class SqlError(Exception):
    """An expression that does not parse. The text says why."""


@dataclass(frozen=True, slots=True)
class Selected:
    """The columns that one select expression gives."""

    names: tuple[str, ...] = ()
    # All input columns but these.
    star_except: tuple[str, ...] | None = None
    # Spark chooses the names, or they depend on a type.
    unknown: bool = False
    # What is certain of its type: that of a cast, or that of the one column which it copies.
    cast_to: str = ""
    copies: bool = False


_UNKNOWN = Selected(unknown=True)


@dataclass(frozen=True, slots=True)
class _Facts:
    """All that the checks ask of a fragment. Its tree would take twenty times the memory."""

    error: str | None = None
    columns: tuple[tuple[str, ...], ...] = ()
    spans_rows: bool = False
    has_subquery: bool = False
    selected: Selected = _UNKNOWN
    # Of a predicate: equal for equal trees, whether it has only IS NOT NULL tests, and whether it has no IS, NOT or OR.
    shape: int | None = None
    demands_values: bool = False
    is_positive: bool = False


def cause(error: Exception) -> str:
    if isinstance(error, ParseError) and error.errors:
        first = error.errors[0]
        near = f' near "{first["highlight"]}"' if first.get("highlight") else ""
        description = str(first["description"])
        if description.startswith("Maximum"):
            return "it is nested too deeply"
        if description.startswith("Required keyword"):
            description = "something is missing"
        return f"{description.split(' but got <')[0].split(' / ')[-1].lower()}{near}"
    return "it is nested too deeply" if isinstance(error, RecursionError) else "a quote or comment is not closed"


def parse(text: str, select: bool = False) -> exp.Expr | None:
    """Raises SqlError. None means that the syntax is fine and the details are Spark's to judge."""
    if len(text) > MAX_LENGTH:
        raise SqlError(f"it is longer than {MAX_LENGTH:,} characters")
    source = f"SELECT {text}" if select else text
    tokens: list[Token] = []
    try:
        tokens = DIALECT.tokenize(source)
        found = parse_tokens(tokens, source, None if select else exp.Condition)
    except (SqlglotError, RecursionError) as error:
        inner = error.__cause__ if isinstance(error.__cause__, ParseError) else error
        if not _is_overload(inner):
            raise SqlError(cause(inner)) from None
        return _unparsed(tokens)
    except BUILDER_ERRORS:
        return _unparsed(tokens)
    tree = found[0] if len(found) == 1 and all(t.token_type != TokenType.SEMICOLON for t in tokens) else None
    if select and tree is not None:
        clauses = {name for name, value in tree.args.items() if value}
        alone = isinstance(tree, exp.Select) and clauses == {"expressions"} and len(tree.expressions) == 1
        tree = tree.expressions[0] if alone and tokens[-1].token_type != TokenType.COMMA else None
    if tree is None:
        raise SqlError("it must be exactly one expression")
    return tree


def _is_overload(error: BaseException) -> bool:
    """Spark has overloads that sqlglot lacks. The error's text also quotes the SQL, so only its description counts."""
    descriptions = [str(part["description"]) for part in error.errors] if isinstance(error, ParseError) else []
    return any(text.startswith("The number of provided arguments") for text in descriptions)


def _unparsed(tokens: list[Token]) -> exp.Expr | None:
    """Lakeflow gets a rule inside brackets of ours, which no text may close."""
    depths = list(accumulate(_BRACKETS.get(token.token_type, 0) for token in tokens))
    outside = {token.token_type for token, depth in zip(tokens, depths, strict=True) if depth == 0}
    ends = any(token.token_type == TokenType.SEMICOLON for token in tokens)
    if not depths or min(depths) < 0 or depths[-1] or ends or TokenType.COMMA in outside:
        raise SqlError("it must be exactly one expression")
    return None


def _tree(text: str, select: bool = False) -> exp.Expr | None:
    try:
        return parse(text, select)
    except SqlError:
        return None  # Reported where it was read.


@lru_cache(maxsize=1 << 19)
def _facts(text: str, select: bool) -> _Facts:
    if select and _WORD.fullmatch(text) and not _is_special(text):
        return _Facts(columns=((text,),), selected=Selected((text,), copies=True))
    try:
        tree = parse(text, select)
        return _Facts() if tree is None else _facts_of(tree, select)
    except (SqlError, RecursionError) as error:
        return _Facts(str(error) if isinstance(error, SqlError) else cause(error))


def _is_special(word: str) -> bool:
    """Whether a word that stands alone may be more than a column's name."""
    upper = word.upper()
    is_keyword = upper in DIALECT.tokenizer_class.KEYWORDS or upper in DIALECT.parser_class.NO_PAREN_FUNCTION_PARSERS
    return is_keyword or word.lower() in BARE_FUNCTIONS or len(word) > MAX_LENGTH


def _facts_of(tree: exp.Expr, select: bool) -> _Facts:
    nodes = list(tree.walk(prune=lambda node: isinstance(node, exp.Query)))
    paths = (tuple(part.name for part in n.parts) for n in nodes if isinstance(n, exp.Column) and not is_unit(n))
    local = {name.name.lower() for n in nodes if isinstance(n, exp.Lambda) for name in n.expressions} | BARE_FUNCTIONS
    columns = tuple(dict.fromkeys(path for path in paths if path and path[0].lower() not in local))
    spans = any(isinstance(node, _SPANNING) for node in nodes)
    if select:
        return _Facts(None, columns, spans, selected=_selected(tree))
    queries = (query for node in nodes if isinstance(node, exp.Query) for query in node.find_all(exp.Select))
    tests = tree.flatten() if isinstance(tree, exp.And) else [tree.unnest()]
    return _Facts(
        None,
        columns,
        spans,
        has_subquery=any(query.args.get("from_") for query in queries),
        shape=hash(tree),
        demands_values=all(map(_is_not_null, tests)),
        is_positive=not any(isinstance(node, _NEGATING) for node in nodes),
    )


def check(text: str, select: bool) -> None:
    """Raises SqlError."""
    if error := _facts(text, select).error:
        raise SqlError(error)


def spans_rows(text: str, select: bool = False) -> bool:
    """Whether it has a window or an aggregate, outside any subquery."""
    return _facts(text, select).spans_rows


def has_subquery(text: str) -> bool:
    return _facts(text, False).has_subquery


def shape(text: str) -> int | None:
    """Equal for predicates that parse alike."""
    return _facts(text, False).shape


def columns_used(text: str, select: bool = False) -> tuple[tuple[str, ...], ...]:
    """Each reference as a path, such as (address, city)."""
    return _facts(text, select).columns


def is_unit(column: exp.Column) -> bool:
    """`DAY` in `timestampadd(DAY, 1, t)` can come out as a column."""
    units = ("year", "quarter", "month", "week", "day", "dayofyear", "hour", "minute", "second", "millisecond")
    return isinstance(column.parent, exp.Func) and column.name.lower() in (*units, "microsecond")


def selected(text: str) -> Selected:
    return _facts(text, True).selected


def _selected(tree: exp.Expr) -> Selected:
    if isinstance(tree, exp.Star):
        without = tree.args.get("except_") or ()
        if not all(isinstance(column, exp.Column | exp.Dot) for column in without):
            raise SqlError("EXCEPT takes only columns")
        return Selected(
            star_except=tuple(column.name for column in without if isinstance(column, exp.Column) and not column.table)
        )
    if isinstance(tree, exp.Aliases):
        return Selected(tuple(alias.name for alias in tree.aliases))
    if isinstance(tree, exp.Alias | exp.Column) and not tree.is_star:
        value = tree.unalias().unnest()
        cast_to = type_text(value.to) if isinstance(value, exp.Cast) else ""
        return Selected(
            (tree.alias_or_name,), cast_to=cast_to, copies=isinstance(value, exp.Column) and not value.table
        )
    return _UNKNOWN


def policy_columns(clause: str) -> list[str] | None:
    """The columns of `ROW FILTER function ON (columns and constants)`. None if the text is anything else."""
    try:
        tokens = DIALECT.tokenize(clause)
        on = next(token for token in tokens if token.token_type == TokenType.ON)
        function = parse(clause[tokens[1].end + 1 : on.start])
        call = parse(f"f{clause[on.end + 1 :]}")
    except (SqlglotError, SqlError, StopIteration):
        return None
    if "`" in clause or any(token.comments for token in tokens) or not isinstance(call, exp.Anonymous):
        return None
    simple = exp.Column | exp.Literal | exp.Boolean | exp.Null | exp.Neg | exp.Interval
    if not isinstance(function, exp.Column) or not all(isinstance(item, simple) for item in call.expressions):
        return None
    return None if call.find(exp.Query) else [column.name for column in call.find_all(exp.Column)]


def type_text(kind: exp.Expr) -> str:
    """In one spelling, without comments."""
    kind = kind.copy()
    for definition in kind.find_all(exp.ColumnDef):
        definition.set("constraints", None)
    for part in kind.find_all(exp.DataType):
        if part.this == exp.DataType.Type.DECIMAL and len(part.expressions) < 2:
            digits = part.expressions[0].name if part.expressions else "10"
            part.set("expressions", [exp.DataTypeParam(this=exp.Literal.number(n)) for n in (digits, "0")])
    return kind.sql(DIALECT, comments=False).lower()


@lru_cache(maxsize=65536)
def canonical(text: str, select: bool = False) -> str:
    """One text for all spellings of an expression: spacing, comments, letter case, quotes and spare brackets."""
    tree = _tree(text, select)
    try:
        if tree is not None:
            # sqlglot also evens out some formats and arguments that matter.
            tokens = DIALECT.tokenize(text)
            kept = [token.text for token in tokens if token.token_type in (TokenType.STRING, TokenType.COMMA)]
            return f"{_rendered(tree)}\n{kept}"
    except (SqlglotError, RecursionError, *BUILDER_ERRORS):
        pass
    return " ".join(text.split())


def _rendered(tree: exp.Expr) -> str:
    root = exp.Tuple(expressions=[tree.copy()])
    for node in reversed(list(root.walk())):
        if isinstance(node, exp.Identifier):
            node.replace(exp.to_identifier(node.name.lower()))
        elif isinstance(node, exp.Paren) or (isinstance(node, exp.Alias) and _renames_nothing(node)):
            node.replace(node.this)
    for node in reversed(list(root.find_all(exp.Binary, exp.Unary, exp.Predicate))):
        if isinstance(node.parent, exp.Binary | exp.Unary | exp.Predicate) and not isinstance(node, exp.Dot):
            node.replace(brackets := exp.Paren())
            brackets.set("this", node)
    return str(root.expressions[0].sql(DIALECT, comments=False, unsupported_level=ErrorLevel.IGNORE))


def _renames_nothing(alias: exp.Alias) -> bool:
    return isinstance(alias.this, exp.Column) and alias.this.name.lower() == alias.alias.lower()


def looks_like_good_rows(text: str, name: str) -> bool:
    """Whether a predicate demands values, or is called `valid_...` and negates nothing."""
    facts = _facts(text, False)
    # `_rescued_data IS NOT NULL` describes bad rows.
    if any(path[0].startswith("_") for path in facts.columns):
        return False
    return facts.demands_values or (facts.is_positive and name.lower().startswith(("valid", "is_valid")))


def is_null_test(text: str) -> bool:
    """Whether it is `x IS [NOT] NULL` and no more, and so never NULL itself."""
    tree = _tree(text)
    test = tree.this if isinstance(tree, exp.Not) else tree
    return isinstance(test, exp.Is) and isinstance(test.this, exp.Column) and isinstance(test.expression, exp.Null)


def _is_not_null(test: exp.Expr) -> bool:
    inner = test.this if isinstance(test, exp.Not) else test
    negated = isinstance(test, exp.Not) != bool(inner.args.get("negate"))
    return isinstance(inner, exp.Is) and isinstance(inner.expression, exp.Null) and negated
