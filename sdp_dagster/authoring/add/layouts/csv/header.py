"""Where the records of a CSV file start: its title rows and its header."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sdp_dagster.authoring.add.layouts.column_types import ColumnValues
from sdp_dagster.authoring.add.layouts.samples import Head, Unusable
from sdp_dagster.backends.csv_layout.syntax import Syntax, excel_separator

_PERIOD = re.compile(r"(19|20)[0-9]{2}(-[0-9]{2}-[0-9]{2})?")
_ENOUGH = 1 << 16
Rows = Sequence[list[str]]


@dataclass(frozen=True)
class Start:
    """Where a CSV file's records start: the lines to skip, and whether a header follows them."""

    skip: int
    header: bool
    # Whether the user or the values below say so.
    is_sure: bool
    # The row after those that are passed over.
    first: tuple[str, ...]


def start_of(head: Head, syntax: Syntax, given: Mapping[str, str]) -> Start:
    named = int(bool(excel_separator(head.text)))
    numbered = syntax.first_rows(head.text[:_ENOUGH], int(given.get("skiprows", named)))
    titles = 0 if "skiprows" in given else _titles(list(numbered.values()))
    lines, rows = list(numbered)[titles:], list(numbered.values())[titles:]
    skip = lines[0] if titles else int(given.get("skiprows", named))
    header, is_sure = (given["header"].lower() == "true", True) if "header" in given else _has_header(rows)
    # With no title, such a file has one column, whose values hold the separator.
    if titles and not (named or {"sep", "delimiter"} & given.keys() or _has_header(rows) == (True, True)):
        top = syntax.shown(next(syntax.rows(head.text)))
        raise Unusable(
            f"{head.name} starts with {top}, which may be a title or the name of its "
            f"only column. Pass --option skipRows={skip} for a title, or for one column "
            f"--option 'sep={';' if syntax.sep == ',' else ','}'."
        )
    # The header of a table with an index, as pandas writes it, may have one name only.
    padded = _sparse(rows) if rows and not (len(rows[0]) == 2 and rows[0][1]) else 0
    if header and padded and "skiprows" not in given:
        raise Unusable(
            f"{head.name} has {syntax.shown(rows[0])} at its top, which may be a title or a record. "
            f"Pass --option skipRows={lines[padded]} for a title, or --option header=false for a record."
        )
    return Start(skip, header, is_sure, tuple(rows[0]) if rows else ())


def _sparse(rows: Rows) -> int:
    """How many rows with one value at most stand above a table that has more."""
    filled = [sum(1 for value in row if value.strip()) for row in rows]
    is_wide = sum(count > 1 for count in filled) * 3 >= len(rows)
    return next((i for i, count in enumerate(filled) if count > 1), 0) if is_wide else 0


def _titles(rows: Rows) -> int:
    """A row of the full width is none, since it may be a record with empty values."""
    if not (sparse := _sparse(rows)):
        return 0
    width = Counter(len(row) for row in rows[sparse:] if len(row) > 1).most_common(1)[0][0]
    return next((i for i in range(sparse) if len(rows[i]) >= width), sparse)


def _has_header(rows: Rows) -> tuple[bool, bool]:
    """With whether that is sure, as it is only for a row of words above numbers, dates or flags."""
    if not rows:
        return True, True
    first, below = [ColumnValues() for _ in rows[0]], [ColumnValues() for _ in rows[0]]
    for number, row in enumerate(rows):
        for column, value in zip(below if number else first, row, strict=False):
            column.see_text(value)
    names_a_type = any("STRING" in top.kinds and rest.type != "STRING" for top, rest in zip(first, below, strict=True))
    typed = [i for i, column in enumerate(first) if column.type != "STRING"]
    if not typed:
        return True, names_a_type
    return names_a_type or _are_periods(rows, typed), False


def _are_periods(rows: Rows, places: Sequence[int]) -> bool:
    """Whether different years or days head these columns of other values, as in a pivot table."""
    tops = {rows[0][i] for i in places}
    values = [row[i] for row in rows[1:] for i in places if i < len(row) and row[i]]
    are_names = len(tops) == len(places) and all(map(_PERIOD.fullmatch, tops))
    return are_names and sum(bool(_PERIOD.fullmatch(value)) for value in values) * 2 < len(values)
