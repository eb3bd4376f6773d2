"""The columns that a query gives, where each comes from, and the names that it uses in vain.

Whatever cannot be followed may have any column, so a name is reported only if it is surely wrong.
sqlglot's `qualify` is not used: it gives up on a `*` over repeated names, and reorders the columns of an anti join.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from sqlglot import exp
from sqlglot.dialects.databricks import Databricks
from sqlglot.errors import ErrorLevel, SqlglotError
from sqlglot.tokenizer_core import TokenType

from sdp_dagster.project.expressions.dialect import BUILDER_ERRORS, for_parsing, parse_tokens
from sdp_dagster.project.expressions.sql import BARE_FUNCTIONS, is_unit, type_text
from sdp_dagster.project.lineage.columns import MORE, Column, Columns, keyed
from sdp_runtime.spec import Query
from sdp_runtime.spec.hashing import digest

_READ = "__sdp_read_"
# Columns that Spark has without `*` showing them.
_HIDDEN = {"_metadata", "grouping__id", "window", "session_window", *BARE_FUNCTIONS}
_UNSURE = (SqlglotError, RecursionError, *BUILDER_ERRORS)


@dataclass
class Answer:
    """What can be told about a query without running it."""

    columns: list[Column]
    # The names that are no column, each with the columns that it could have meant.
    unknown: list[tuple[str, Columns]] = field(default_factory=list)
    # The columns that a `*` brings into a comparison of whole rows.
    compared: set[str] = field(default_factory=set)


@dataclass
class _Relation:
    alias: str
    columns: list[Column]
    # The table or path, if its columns are not all known.
    name: str | None = None
    # Starts the formulas of its columns.
    prefix: str = ""


def answer(query: Query, reads: Sequence[tuple[str, Columns]]) -> Answer:
    """Takes the name and columns of each thing that it reads."""
    walk = _Walk(reads, [f"{name}:" if whole else "" for (name, _), whole in zip(reads, query.reads, strict=True)])
    try:
        return Answer(walk.columns(_tree(query.parts), []), walk.unknown, walk.compared)
    except _UNSURE:
        return Answer([MORE])


def aliases(query: Query) -> set[str]:
    """The names that it gives to columns, at any level."""
    try:
        return {alias.alias.lower() for alias in _tree(query.parts).find_all(exp.Alias)}
    except _UNSURE:
        return set()


def common_table(table: exp.Table) -> exp.CTE | None:
    """The query of a WITH clause that the name stands for."""
    node: exp.Expr = table
    while not table.db and (parent := node.parent):
        clause = parent if isinstance(parent, exp.With) else parent.args.get("with_")
        if clause is not None and clause is not node:
            # Inside the clause, a query sees the earlier ones.
            end = None if clause is not parent else (node.index or 0) + bool(clause.args.get("recursive"))
            for cte in reversed(clause.expressions[:end]):
                if isinstance(cte, exp.CTE) and cte.alias.lower() == table.name.lower():
                    return cte
        node = parent
    return None


@lru_cache(maxsize=256)
def _tree(parts: tuple[str, ...]) -> exp.Expr:
    text = "".join(f"{part} {_READ}{at} " for at, part in enumerate(parts[:-1])) + parts[-1]
    tokens = for_parsing(Databricks().tokenize(text))
    (tree,) = parse_tokens(tokens, text)
    # sqlglot's rewriting of `|>` loses names.
    if tree is None or any(token.token_type == TokenType.PIPE_GT for token in tokens):
        raise ValueError
    return tree


class _Walk:
    def __init__(self, reads: Sequence[tuple[str, Columns]], prefixes: list[str]) -> None:
        self._reads, self._prefixes = reads, prefixes
        self.compared: set[str] = set()
        self._common: dict[int, list[Column]] = {}
        self.unknown: list[tuple[str, Columns]] = []

    def columns(self, query: exp.Expr, outer: list[_Relation]) -> list[Column]:
        if isinstance(query, exp.Subquery):
            return self.columns(query.this, outer)
        if isinstance(query, exp.SetOperation):
            left, right = self.columns(query.left, outer), self.columns(query.right, outer)
            if MORE in (*left, *right) or len(left) != len(right) or not isinstance(query, exp.Union):
                return [column._replace(type="") for column in left]
            pairs = zip(left, right, strict=True)
            return [Column(a.name, a.type if a.type == b.type else "", _united([a, b])) for a, b in pairs]
        return self._select(query, outer) if isinstance(query, exp.Select) else [MORE]

    def _select(self, select: exp.Select, outer: list[_Relation]) -> list[Column]:
        relations, every = list[_Relation](), list[Column]()
        for clause in filter(None, (select.args.get("from_"), *(select.args.get("joins") or ()))):
            relations.append(relation := self._relation(clause.this, outer))
            every = _joined(every, relation.columns, clause)
        for lateral in select.args.get("laterals") or ():
            relations.append(_Relation(lateral.alias.lower(), [*map(Column, lateral.alias_column_names)] or [MORE]))
            every += relations[-1].columns
        # Later items, and the other clauses, may use an item's name.
        named = _Relation("", [])
        visible = [*relations, named, *outer]
        given: list[Column] = []
        for item in select.expressions:
            given += (new := self._item(item, every, visible))
            if item.is_star and _compares_rows(select):
                self.compared.update(column.name.lower() for column in new)
            named.columns += [column for column in new if isinstance(item, exp.Alias | exp.Aliases)]
        for name in ("where", "group", "having", "qualify", "order"):
            self._inputs(select.args.get(name), visible)
        for join in select.args.get("joins") or ():
            self._inputs(join.args.get("on"), visible)
        return given

    def _relation(self, node: exp.Expr, outer: list[_Relation]) -> _Relation:
        alias, columns, name, prefix = node.alias.lower(), [MORE], None, ""
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Query):
            columns = self.columns(node.this, outer)
        elif isinstance(node, exp.Table) and node.name.startswith(_READ):
            at = int(node.name.removeprefix(_READ))
            (name, known), prefix = self._reads[at], self._prefixes[at]
            columns = [c if c == MORE else c._replace(formula=prefix + key) for key, c in known.items()]
        elif isinstance(node, exp.Table) and (cte := common_table(node)):
            if id(cte) not in self._common:
                self._common[id(cte)] = [MORE]
                self._common[id(cte)] = _renamed(self.columns(cte.this, outer), cte)
            alias, columns = alias or node.name.lower(), self._common[id(cte)]
        if node.args.get("pivots") or node.args.get("joins") or node.args.get("laterals"):
            return _Relation("", [MORE])
        return _Relation(alias, _renamed(columns, node), name, prefix)

    def _item(self, item: exp.Expr, every: list[Column], visible: list[_Relation]) -> list[Column]:
        star = item.this if isinstance(item, exp.Column) else item
        if isinstance(star, exp.Star):
            if isinstance(item, exp.Column):
                every = next((r.columns for r in visible if r.alias == item.table.lower()), [MORE])
            left_out = star.args.get("except_") or ()
            if any(not isinstance(column, exp.Column) or column.table for column in left_out):
                return [MORE]
            names = {column.name.lower() for column in left_out}
            return [column for column in every if column.name.lower() not in names]
        used = self._inputs(item, visible)
        if isinstance(item, exp.Aliases):
            return [
                Column(a.name, "", _united(used), f"{_formula(item.this, used)}{at}")
                for at, a in enumerate(item.aliases)
            ]
        if not isinstance(item, exp.Alias | exp.Column):
            return [MORE]
        value = item.unalias().unnest()
        is_copy = isinstance(value, exp.Column) and len(used) == 1 and used[0].name.lower() == value.name.lower()
        kind = type_text(value.to) if isinstance(value, exp.Cast) else used[0].type if is_copy else ""
        return [Column(item.alias_or_name, kind, _united(used), _formula(value, used))]

    def _inputs(self, node: exp.Expr | None, visible: list[_Relation]) -> list[Column]:
        nodes = list(node.walk(prune=lambda n: isinstance(n, exp.Query))) if node else []
        local = {name.name.lower() for n in nodes if isinstance(n, exp.Lambda) for name in n.expressions}
        used = [column for n in nodes if isinstance(n, exp.Query) for column in self.columns(n, visible)]
        for column in (n for n in nodes if isinstance(n, exp.Column) and not n.is_star and not is_unit(n)):
            path = [part.name for part in column.parts]
            if path[0].lower() not in local:
                used += self._resolved(path, visible)
        return used

    def _resolved(self, path: list[str], visible: list[_Relation]) -> Iterator[Column]:
        relation = next((r for r in visible if r.alias == path[0].lower()), None) if len(path) > 1 else None
        for (name, *members), places in [*([(path[1:], [relation])] if relation else []), (path, visible)]:
            if found := next((c for r in places for c in r.columns if c.name.lower() == name.lower()), None):
                yield found._replace(formula=".".join([found.formula or name, *members]).lower())
                return
        (name, *members), places = (path[1:], [relation]) if relation else (path, visible)
        unsure, formula = [r for r in places if MORE in r.columns], ".".join([name, *members]).lower()
        if len(unsure) == 1 and unsure[0].name:
            yield Column(name, "", ((unsure[0].name, name),), unsure[0].prefix + formula)
        elif unsure:
            yield Column(name, formula=formula)
        elif (
            not unsure
            and name.lower() not in _HIDDEN
            and not (len(path) == 1 and name.lower() in (r.alias for r in visible))
        ):
            self.unknown.append((name, keyed(column for r in places for column in r.columns)))


def _formula(value: exp.Expr, used: list[Column]) -> str:
    if isinstance(value, exp.Column) and len(used) == 1:
        return used[0].formula
    shape = value.transform(lambda node: exp.Null() if isinstance(node, exp.Column) else node)
    return digest(
        [shape.sql("databricks", comments=False, unsupported_level=ErrorLevel.IGNORE), [c.formula for c in used]]
    )


def _compares_rows(select: exp.Select) -> bool:
    group, above = select.args.get("group"), select.find_ancestor(exp.SetOperation, exp.Select)
    is_side = isinstance(above, exp.SetOperation) and (above.args.get("distinct") or not isinstance(above, exp.Union))
    return bool(select.args.get("distinct") or is_side or (group and group.args.get("all")))


def _joined(left: list[Column], right: list[Column], clause: exp.Expr) -> list[Column]:
    """What `*` gives."""
    if not isinstance(clause, exp.Join):
        return [*left, *right]
    if clause.kind in ("SEMI", "ANTI"):
        return left
    shared = [name.name.lower() for name in clause.args.get("using") or ()]
    if clause.method == "NATURAL":
        shared = [key for key in keyed(left) if key in keyed(right) and key != MORE.name]
    first = [keyed(left).get(key) or Column(key) for key in shared]
    return [*first, *(column for column in (*left, *right) if column.name.lower() not in shared)]


def _renamed(columns: list[Column], node: exp.Expr) -> list[Column]:
    names = node.alias_column_names
    if names and (MORE in columns or len(names) != len(columns)):
        return [Column(name) for name in names]
    return [column._replace(name=name) for column, name in zip(columns, names, strict=True)] if names else columns


def _united(columns: Sequence[Column]) -> tuple[tuple[str, str], ...]:
    return tuple(dict.fromkeys(pair for column in columns for pair in column.inputs))
