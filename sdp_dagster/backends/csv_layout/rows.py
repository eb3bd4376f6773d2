"""Tells titles, headers and records apart by their values."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

Row = Sequence[str]
# Numbers, dates and times, however they are spelt.
_TYPED = re.compile(r"[-+(]?\.?\d[\d\s.,:/T+-]*([eE][-+]?\d+|[Z%)])?|true|false", re.IGNORECASE)
# These also head the columns of a pivot table.
_PERIOD = re.compile(r"(19|20)\d\d(-\d\d){0,2}")


def letters(name: str) -> str:
    """What is left of a name when letter case, spaces and punctuation do not count."""
    return re.sub(r"[\W_]", "", name.lower())


def filled(row: Row) -> int:
    return sum(1 for value in row if value.strip())


def used(row: Row) -> int:
    """Its width without the empty values at its end."""
    return max((i + 1 for i, value in enumerate(row) if value.strip()), default=0)


def usual_width(rows: Collection[Row]) -> int:
    return max(((count, width) for width, count in Counter(map(len, rows)).items()), default=(0, 0))[1]


def is_regular(rows: Collection[Row]) -> bool:
    return len(set(map(len, rows))) == 1 and usual_width(rows) > 1


def named_row(rows: Sequence[Row], columns: Collection[str]) -> int | None:
    """Which row is the header, going by the names that the table's columns have."""
    wanted = set(map(letters, columns)) - {""}
    scores = [len(wanted.intersection(map(letters, row))) for row in rows]
    # One name alone may be a title or a value.
    enough = [i for i, row in enumerate(rows) if scores[i] * 2 > filled(row) and scores[i] >= min(len(wanted), 2)]
    return max(enough, key=scores.__getitem__, default=None)


def is_words(row: Row, width: int) -> bool:
    """Whether it could name that many columns. The first may have no name, as the index that pandas writes."""
    return used(row) >= width and all(map(str.strip, row[1:width])) and not any(map(_is_figure, row))


def is_no_record(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has a word above a column of numbers, dates or flags, and no such value itself."""
    has_word = any(row[i].strip() and not _is_typed(row[i]) for i in _typed_columns(below) if i < len(row))
    return has_word and not any(map(_is_figure, row))


def is_record(row: Row, below: Sequence[Row]) -> bool:
    """Whether it has the numbers, dates and flags that the rows below it have."""
    values = [row[i].strip() for i in _typed_columns(below) if i < len(row) and row[i].strip()]
    # pandas numbers the columns that have no name.
    is_numbering = len(values) > 1 and values == [str(i) for i in range(len(values))]
    return all(map(_is_typed, values)) and any(map(_is_figure, values)) and not is_numbering


def _typed_columns(rows: Sequence[Row]) -> list[int]:
    width = usual_width(rows)
    columns = ([row[i] for row in rows if len(row) == width and row[i].strip()] for i in range(width))
    return [i for i, values in enumerate(columns) if values and all(map(_is_typed, values))]


def _is_typed(value: str) -> bool:
    return bool(_TYPED.fullmatch(value.strip()))


def _is_figure(value: str) -> bool:
    return _is_typed(value) and not _PERIOD.fullmatch(value.strip())
