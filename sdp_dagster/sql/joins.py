"""What the tables of a query are called in it, and how they are joined."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sqlglot import exp
from sqlglot.tokenizer_core import Token, TokenType

# A column, how many of its first parts name its table, and the alias to put there.
Qualifier = tuple[exp.Column, int, str]


def brackets_of(table: exp.Table) -> Iterator[exp.Expr]:
    """The brackets and STREAM around a table, any of which may have its alias."""
    node = table.parent
    while isinstance(node, exp.Stream | exp.Subquery):
        yield node
        node = node.parent


def implied_aliases(tree: exp.Expr, bare: Sequence[tuple[exp.Table, str]]) -> tuple[list[str], list[Qualifier]]:
    """Takes the tables without an alias, with their full names.

    Each is called by its last name, unless a column names it by more: that is how `bronze.orders.id` is told from
    `silver.orders.id`. Then it gets a name that nothing else in the query has.
    """
    numbers = {id(table): number for number, (table, _) in enumerate(bare)}
    # By SELECT and the parts of a name: the bare tables of that name, or None for anything else.
    named: dict[tuple[int, tuple[str, ...]], list[int | None]] = defaultdict(list)
    for node in tree.find_all(exp.Table, exp.Subquery, exp.Stream, exp.Lateral, exp.Values):
        select, number = id(node.find_ancestor(exp.Select)), numbers.get(id(node))
        parts = (node.alias_or_name if number is None else bare[number][1]).lower().split(".")
        for size in range(1, len(parts) + 1) if number is not None or node.alias or isinstance(node, exp.Table) else ():
            named[select, tuple(parts[-size:])].append(number)
    uses: dict[int, list[tuple[exp.Column, int]]] = defaultdict(list)
    for column in tree.find_all(exp.Column) if bare else ():
        path = tuple(part.name.lower() for part in column.parts[:-1])
        scope = column.find_ancestor(exp.Select) if path and "start" in column.parts[0].meta else None
        while scope:
            if size := next((size for size in range(len(path), 0, -1) if (id(scope), path[:size]) in named), 0):
                found = named[id(scope), path[:size]]
                if len(found) == 1 and found[0] is not None:
                    uses[found[0]].append((column, size))
                break
            scope = scope.find_ancestor(exp.Select)
    aliases, taken = [table.name for table, _ in bare], {name.name.lower() for name in tree.find_all(exp.Identifier)}
    qualifiers: list[Qualifier] = []
    for number, columns in uses.items():
        if any(size > 1 for _, size in columns):
            alias = "_".join(bare[number][1].split(".")[-2:])
            while alias in taken:
                alias += "_"
            aliases[number] = alias
            taken.add(alias)
            qualifiers += [(column, size, alias) for column, size in columns]
    return aliases, qualifiers


def loose_joins(tree: exp.Expr, tokens: Sequence[Token]) -> Iterator[tuple[exp.Expr, str]]:
    """Those that the conventions would have written otherwise, and what the table does there."""
    joins = [join for join in tree.find_all(exp.Join) if not isinstance(join.this, exp.Lateral)]
    # To sqlglot, a comma is a CROSS JOIN.
    has_commas = sum(join.kind == "CROSS" for join in joins) > sum(t.token_type == TokenType.CROSS for t in tokens)
    for join in joins:
        if has_commas if join.kind == "CROSS" else not (join.args.get("on") or join.args.get("using")):
            yield join, "has a join without JOIN ... ON, USING or CROSS JOIN"
        first = join.parent.args.get("from_") if join.parent else None
        for side in filter(None, (first and first.this, join.this)):
            if not side.alias and not (isinstance(side, exp.Stream) and side.this.alias):
                yield side, "joins a table that has no alias"
