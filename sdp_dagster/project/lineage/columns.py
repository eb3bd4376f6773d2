"""A column, as far as the files tell."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple


# A tuple, because a project has very many.
class Column(NamedTuple):
    """A column of a table, with what is known of its type and origin."""

    name: str
    # Empty where only Spark knows.
    type: str = ""
    # Each a source, by its table name or its path as written, and a column of it.
    inputs: tuple[tuple[str, str], ...] = ()
    # Of a query's column: equal where it is computed alike. For one that the stream has, its name.
    formula: str = ""


# Stands for columns that are known only at run time. A `*` in a select hands it on like any other.
MORE = Column("*")
# By their lower-case name.
Columns = dict[str, Column]
Known = Mapping[str, Columns]


def keyed(columns: Iterable[Column]) -> Columns:
    return {column.name.lower(): column for column in columns}
