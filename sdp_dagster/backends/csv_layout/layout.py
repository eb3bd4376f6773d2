"""The separator, the header and the columns of one file: what the options say, or what the file leaves no doubt of."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from sdp_dagster.backends.csv_layout import rows as judge
from sdp_dagster.backends.csv_layout.rows import Row
from sdp_dagster.backends.csv_layout.syntax import (
    SEPARATORS,
    Syntax,
    column_names,
    excel_separator,
    given_separator,
    likely_separator,
)


class Unclear(Exception):
    """The file contradicts an option, or could be read two ways. Its arguments are the cause and the fix."""


@dataclass(frozen=True)
class Layout:
    """What CSV files need in common to be parsed together."""

    sep: str
    # The rows above the first record, the header among them. Empty lines and comments are no rows.
    above: int
    has_header: bool
    # `_c0`, `_c1` and so on, where there is no name.
    names: tuple[str, ...]
    # How many of them are columns. The others come from a separator at the end of each row.
    width: int
    # What the file does that the options do not say, and what follows from that.
    warnings: tuple[tuple[str, str], ...] = field(default=(), compare=False)


def needs(option: str) -> str:
    return f"It is read so here. Databricks needs the reader option `{option}`."


def layout_of(text: str, is_cut: bool, options: Mapping[str, str], columns: Sequence[str], has_ddl: bool) -> Layout:
    """Takes a file's start, the reader options in lower case, and the table's columns so far. Raises `Unclear`."""
    return _Head(text, is_cut, options, columns, has_ddl).layout()


class _Head:
    """The first lines of a file. Each step narrows down how they are read."""

    def __init__(self, text: str, is_cut: bool, options: Mapping[str, str], columns: Sequence[str], ddl: bool) -> None:
        text = re.sub(r"\r\n?", "\n", text.replace(options.get("linesep") or "\n", "\n")).replace("\0", "")
        self._text = text[: text.rfind("\n") + 1] or text if is_cut else text
        self._is_cut, self._options, self._columns, self._has_ddl = is_cut, options, columns, ddl
        self._skip = int(options.get("skiprows", 0))
        self._has_header = options.get("header", str(not ddl)).lower() == "true"
        self._warnings: list[tuple[str, str]] = []

    def layout(self) -> Layout:
        syntax, asked = self._separated(), self._skip
        numbered = syntax.first_rows(self._text, self._skip)
        rows = list(numbered.values())
        if not any(map(judge.filled, rows)):
            return Layout(syntax.sep, len(list(syntax.rows(self._text))), self._has_header, (), 0)
        start = self._start(syntax, numbered)
        if start:
            if any(judge.filled(row) > 1 and judge.named_row([row], rows[start]) == 0 for row in rows[:start]):
                cause = f"has a second header in line {list(numbered)[start] + 1}: {syntax.shown(rows[start])}"
                raise Unclear(cause, "Split it there")
            self._skip = list(numbered)[start]
            cause = f"has {syntax.shown(rows[0])} above its header"
            if "skiprows" in self._options:
                raise Unclear(f"{cause}, after the {asked} lines of `skipRows`", self._set_skip(self._skip))
            self._warnings.append((cause, needs(f"skipRows: {self._skip}")))
        above = len(list(takewhile(lambda row: row[0] < self._skip, syntax.numbered(self._text))))
        header, records = (rows[start], rows[start + 1 :]) if self._has_header else (None, rows[start:])
        names, width = self._names(syntax, header, [row for row in records if judge.filled(row)])
        return Layout(syntax.sep, above + self._has_header, self._has_header, names, width, tuple(self._warnings))

    def _syntax(self, sep: str) -> Syntax:
        """Good enough for the first rows. The executors settle the quoting."""
        quote = self._options.get("quote", '"')
        escapes = [self._options["escape"]] if "escape" in self._options else [quote, "\\"]
        syntaxes = [Syntax(sep, quote, escape, self._options.get("comment", ""), True) for escape in escapes]
        paired = (s for s in syntaxes if not quote or quote not in self._text or self._pairs_up(s))
        return next(paired, replace(syntaxes[0], spans=False))

    def _pairs_up(self, syntax: Syntax) -> bool:
        return syntax.quotes_pair_up(self._text, self._is_cut)

    def _rows(self, syntax: Syntax) -> list[list[str]]:
        return list(syntax.first_rows(self._text, self._skip).values())

    def _separated(self) -> Syntax:
        given, named = given_separator(self._options), excel_separator(self._text)
        if named and not self._skip:
            if "skiprows" in self._options:
                raise Unclear("starts with Excel's `sep=` line", self._set_skip(1))
            self._skip = 1
            self._warnings.append(("starts with Excel's `sep=` line", needs("skipRows: 1")))
        expected = self._syntax(given or ",")
        found = self._syntax(named) if named else self._better_than(expected, bool(given))
        if found.sep != expected.sep:
            cause, option = f"separates its values with {found.sep!r}", f"sep: {found.sep!r}".replace("'", '"')
            if given:
                raise Unclear(f"{cause}, and the option says {given!r}", f"Set the reader option `{option}`")
            self._warnings.append((cause, needs(option)))
        return found

    def _better_than(self, expected: Syntax, is_given: bool) -> Syntax:
        rows = self._rows(expected)
        rivals = [sep for sep in SEPARATORS if sep != expected.sep]
        in_rows = sum(any(sep in value for sep in rivals for value in row) for row in rows)
        if in_rows * 3 < len(rows) or not rows or self._fits(rows):
            return expected
        found = self._syntax(likely_separator(self._text.split("\n", self._skip)[-1]))
        others = self._rows(found)
        if found.sep == expected.sep or judge.usual_width(others) < 2:
            return expected
        if self._fits(others):
            return found
        if len(others[0]) == 1:
            # A title, or the name of the only column.
            start = next(i for i, row in enumerate(others) if len(row) > 1)
            return found if judge.is_no_record(others[start], others[start + 1 :]) else expected
        if len(rows[0]) == 1 and not (judge.usual_width(rows) > judge.usual_width(others)):
            return found
        if is_given or not judge.is_regular(others):
            return found if judge.usual_width(rows) == 1 else expected
        if judge.is_regular(rows):
            cause = f"could be separated by {expected.sep!r} or by {found.sep!r}: {expected.shown(rows[0])}"
            raise Unclear(cause, "Set the reader option `sep`")
        return found

    def _fits(self, rows: Sequence[Row]) -> bool:
        """Whether these rows have the table's columns."""
        if (at := judge.named_row(rows, self._columns)) is not None:
            # Letters alone would also match a header that has not fallen into its names.
            return len(rows[at]) > 1 or len(self._columns) == 1
        return judge.usual_width(rows) == len(self._columns) and (len(self._columns) > 1 or not self._has_header)

    def _start(self, syntax: Syntax, numbered: Mapping[int, Row]) -> int:
        """Which row is the header, or without one the first record."""
        rows = list(numbered.values())
        at = judge.named_row(rows, self._columns)
        width = judge.usual_width(rows[at or 0 :])
        if at is not None and all(judge.filled(row) < width for row in rows[:at]):
            if not self._has_header:
                cause = f"has the header {syntax.shown(rows[at])}"
                if "header" in self._options:
                    raise Unclear(f"{cause}, and the option `header` is false", "Set it to true")
                self._has_header = True
                self._warnings.append((cause, needs("header: true")))
            return at
        if not self._has_header:
            return 0
        at = self._below_titles(syntax, numbered)
        if judge.is_record(rows[at], rows[at + 1 :]) and (self._has_ddl or "header" not in self._options):
            cause = f"has {syntax.shown(rows[at])} for a header, which looks like a record"
            fix = "Set the reader option `header: false`, with `skipRows: 1` if it is the header"
            raise Unclear(cause, fix if self._has_ddl else "Set the reader option `header`")
        return at

    def _below_titles(self, syntax: Syntax, numbered: Mapping[int, Row]) -> int:
        lines, rows = list(numbered), list(numbered.values())
        usual = judge.usual_width(rows)
        width = max(judge.used(row) for row in rows if len(row) == usual)
        at = next((i for i, row in enumerate(rows) if judge.is_words(row, width)), None)
        stands_apart = at == 0 and lines[1:] and lines[1] > lines[0] + 1 and "skiprows" not in self._options
        if stands_apart and judge.is_words(rows[1], width) and judge.is_no_record(rows[1], rows[2:]):
            raise self._title_or_header(syntax, numbered, 1)
        if at == 0 or width < 2:
            return next(i for i, row in enumerate(rows) if judge.filled(row))
        is_sparse = judge.filled(rows[0]) <= 1
        is_sure = at is not None and judge.is_no_record(rows[at], rows[at + 1 :])
        are_titles = all(judge.filled(row) <= 1 or (is_sure and len(row) < width) for row in rows[:at])
        # Above two columns of words, a title may also be the name of one column whose values hold the separator.
        has_gap = at and (lines[at] - lines[0] > at or not judge.filled(rows[at - 1]))
        if at and are_titles and (is_sure or has_gap or width > 2):
            return at
        fuller = at or next((i for i, row in enumerate(rows) if judge.filled(row) > 1), 0)
        if (is_sure or is_sparse) and fuller and "skiprows" not in self._options:
            raise self._title_or_header(syntax, numbered, fuller)
        return 0

    def _title_or_header(self, syntax: Syntax, numbered: Mapping[int, Row], other: int) -> Unclear:
        (_, first), (line, row) = (list(numbered.items())[at] for at in (0, other))
        return Unclear(
            f"starts with {syntax.shown(first)}, which may be its header or stand above it",
            f"Set the reader option `skipRows` to {line} if the header is {syntax.shown(row)}, "
            f"and otherwise to {self._skip}",
        )

    def _names(self, syntax: Syntax, header: Row | None, records: Sequence[Row]) -> tuple[tuple[str, ...], int]:
        most = max(map(judge.used, records), default=0)
        if header is None:
            stated = len(self._columns) if self._has_ddl else len(records[0])
            width = stated if self._has_ddl or len(records) < 2 else max(most, min(len(self._columns), stated))
        else:
            self._check_header(syntax, header, records)
            stated, width = len(header), max(judge.used(header), min(most, len(header)))
        usual = judge.usual_width(records)
        # Only where all rows agree: in one row alone, a separator too many may as well be part of a value.
        is_trailing = most <= width <= usual and (header is None or all(len(row) == usual for row in records))
        length = usual if is_trailing else stated
        if max(length, stated) > width:
            effect = "Here that gives no column. On Databricks it gives one of NULLs, or malformed records."
            self._warnings.append(("ends its rows with a separator", effect))
        return tuple(column_names([*(header or ()), *[""] * length][:length])), min(width, length)

    def _check_header(self, syntax: Syntax, header: Row, records: Sequence[Row]) -> None:
        for row in (header, *(row for row in records if len(row) > len(header))):
            padded = (value for value in row if value.startswith(" ") and value.lstrip()[:1] == syntax.quote != "")
            if any(padded) and "ignoreleadingwhitespace" not in self._options:
                cause = f"has a space before a quote, which makes the quote part of the value: {syntax.shown(row)}"
                raise Unclear(cause, "Set the reader option `ignoreLeadingWhiteSpace: true`")
        if len(records) > 2 and judge.is_no_record(records[0], records[1:]):
            effect = "It is read as a record. If it holds units or more names, remove it."
            self._warnings.append((f"has {syntax.shown(records[0])} below its header", effect))

    @staticmethod
    def _set_skip(lines: int) -> str:
        return f"Set the reader option `skipRows: {lines}`, which counts empty lines too"
