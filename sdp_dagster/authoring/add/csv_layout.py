"""The reader options and column types of CSV files."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path

from sdp_dagster.authoring.add.column_types import Column
from sdp_dagster.authoring.add.samples import Head, Layout, Unusable, heads

_SEPARATORS = ",;\t|"
_FIRST_ROWS = 50


@dataclass(frozen=True)
class _Dialect:
    """The fields are named for the reader options."""

    sep: str
    skipRows: int
    header: bool


def csv_layout(files: Sequence[Path], given: Mapping[str, str]) -> Layout:
    layout = Layout()
    samples = [head for head in heads(files, given, layout) if head.text.strip()]
    if not samples:
        return layout
    # Spark's default is a backslash, and nearly every writer doubles its quotes instead.
    backslashed = any(re.search(r'\\"[^,;\t|\r\n"]', head.text) for head in samples)
    syntax = {"escape": "\\" if backslashed else '"', **given}
    try:
        dialect = _common_dialect(samples, syntax)
        layout.options |= {"header": str(dialect.header).lower()}
        layout.options |= {"sep": dialect.sep} if dialect.sep != "," else {}
        layout.options |= {"skipRows": str(dialect.skipRows)} if dialect.skipRows else {}
        layout.options |= {} if backslashed else {"escape": '"'}
        _read_columns(samples, dialect, syntax, layout)
    except (csv.Error, ValueError, TypeError) as error:
        raise Unusable(f"It does not parse as CSV ({error}). Check its quotes, and any --option.") from None
    if dialect.skipRows and "skiprows" not in given:
        layout.notes.append(f"What stands above the header is passed over (`skipRows: {dialect.skipRows}`).")
    if not dialect.header and "header" not in given:
        layout.notes.append("The first row looks like data, so the columns are numbered. Name them in the DDL file.")
    return layout


def _rows(text: str, separator: str, syntax: Mapping[str, str]) -> Iterator[list[str]]:
    """Without blank lines, as in Spark."""
    quote, comment = syntax.get("quote") or '"', syntax.get("comment")
    if syntax["escape"] != quote:
        text = text.replace(syntax["escape"] + quote, quote * 2)
    # Python's reader takes only a separator of one character, and values of limited length.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = io.StringIO(text.replace(separator, "\x1f"), newline=None)
    content = (line for line in lines if line.strip(" \t\n") and not (comment and line.startswith(comment)))
    for row in csv.reader(content, delimiter="\x1f", quotechar=quote):
        yield [value.replace("\x1f", separator) for value in row]


def _common_dialect(samples: Sequence[Head], syntax: Mapping[str, str]) -> _Dialect:
    first = _dialect(samples[0], syntax)
    for head in samples[1:]:
        other = _dialect(head, syntax)
        if name := next((f.name for f in fields(first) if getattr(first, f.name) != getattr(other, f.name)), None):
            raise Unusable(
                f"{samples[0].name} and {head.name} need different values of the option `{name}`. "
                "Give each kind its own folder, or set it with --option."
            )
    return first


def _dialect(head: Head, syntax: Mapping[str, str]) -> _Dialect:
    """csv.Sniffer is misled by a title, by decimal commas and by a single column."""
    start = head.text[: 1 << 16]
    excel = re.match(r'"?sep=(.)"?[\r\n]', start, re.IGNORECASE)
    named = (syntax.get("sep") or syntax.get("delimiter") or "").replace("\\t", "\t") or (excel and excel[1])
    tables = {sep: list(islice(_rows(start, sep, syntax), _FIRST_ROWS)) for sep in ([named] if named else _SEPARATORS)}

    def regularity(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in tables[separator] if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    separator = max(tables, key=regularity)
    if not named and regularity(separator)[0] * 3 < len(tables[separator]):
        separator = ","
    rows = tables[separator]
    filled = [sum(1 for value in row if value.strip()) for row in rows]
    is_wide = sum(count > 1 for count in filled) * 3 >= len(rows)
    titles = next((i for i, count in enumerate(filled) if count > 1), 0) if is_wide else 0
    # The header of a table with an index, as pandas writes it, may have one name only.
    if titles and len(above := rows[titles - 1]) == len(rows[titles]) == 2 and above[1]:
        titles -= 1
    skip = int(syntax.get("skiprows", max(titles, bool(excel))))
    header = syntax["header"].lower() == "true" if "header" in syntax else _has_header(rows[skip:])
    return _Dialect(separator, skip, header)


def _has_header(rows: Sequence[list[str]]) -> bool:
    """Unless the first row has a number, date or flag, and nowhere a word above such values."""
    if not rows:
        return True
    first, below = [Column() for _ in rows[0]], [Column() for _ in rows[0]]
    for number, row in enumerate(rows):
        for column, value in zip(below if number else first, row, strict=False):
            column.see_text(value)
    if all(column.type == "STRING" for column in first):
        return True
    return any("STRING" in top.kinds and rest.type != "STRING" for top, rest in zip(first, below, strict=True))


def _read_columns(samples: Sequence[Head], dialect: _Dialect, syntax: Mapping[str, str], layout: Layout) -> None:
    columns: dict[str, Column] = {}
    spellings: dict[str, str] = {}
    for head in samples:
        rows = list(islice(_rows(head.text, dialect.sep, syntax), dialect.skipRows, None))
        if not rows:
            continue
        names = _names(rows[0] if dialect.header else [""] * len(rows[0]))
        if spellings and not any(name.lower() in spellings for name in names):
            raise Unusable(f"{head.name} shares no column with {samples[0].name}. Give each table its own folder.")
        if any(spellings.setdefault(name.lower(), name) != name for name in names):
            layout.options["readerCaseSensitive"] = "false"
        own = [columns.setdefault(spellings.setdefault(name.lower(), name), Column()) for name in names]
        records = rows[dialect.header : -1 if head.is_cut else None]
        for column, values in zip(
            own, zip(*(row for row in records if len(row) == len(own)), strict=True), strict=False
        ):
            for value in set(values) - {syntax.get("nullvalue")}:
                column.see_text(value)
        if ragged := sum(len(row) != len(own) for row in records):
            layout.notes.append(
                f"{head.name} has rows with too few or too many values ({ragged}), which are malformed."
            )
        # Further on, a quoted value may have a line break.
        if (head.is_cut and '"' in head.text) or any("\n" in value for row in rows for value in row):
            layout.options["multiLine"] = "true"
    for name, column in columns.items():
        # Where commas are decimal marks, 1.234 is more than a thousand.
        in_doubt = dialect.sep == ";" and column.scales - {0} == {3}
        layout.types[name] = "STRING" if in_doubt else column.type


def _names(header: Sequence[str]) -> list[str]:
    """Blank and repeated names get their position, as in Spark."""
    names = [name.strip() for name in header]
    seen = Counter(name.lower() for name in names)
    return [f"{name or '_c'}{i}" if not name or seen[name.lower()] > 1 else name for i, name in enumerate(names)]
