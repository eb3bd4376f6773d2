"""How CSV text falls into rows and values: its separator, its escape and its line breaks."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from sdp_dagster.authoring.add.layouts.samples import FileLayout, Head, Unusable

_SEPARATORS = ",;\t|"
_FIRST_ROWS = 50


@dataclass(frozen=True)
class Syntax:
    """The characters that separate, quote and escape the values of a CSV file."""

    sep: str
    # Empty turns quoting off.
    quote: str
    escape: str
    comment: str
    # Whether a quoted value may go on in the next line.
    spans: bool

    def rows(self, text: str, strict: bool = False) -> Iterator[list[str]]:
        """Without blank lines, as in Spark."""
        if self.quote and self.escape not in ("", self.quote):
            pairs = f"{re.escape(self.escape)}[{re.escape(self.escape + self.quote)}]"
            text = re.sub(pairs, lambda pair: self.quote * 2 if pair[0][1] == self.quote else self.escape, text)
        # Python's reader takes only a separator of one character, and values of limited length.
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        lines = io.StringIO(text.replace(self.sep, "\x1f"), newline=None)
        content = (
            line for line in lines if line.strip(" \t\n") and not (self.comment and line.startswith(self.comment))
        )
        for part in [content] if self.spans else ([line.rstrip("\n")] for line in content):
            for row in csv.reader(part, delimiter="\x1f", quotechar=self.quote or "\x1e", strict=strict):
                yield [value.replace("\x1f", self.sep) for value in row]

    def first_rows(self, head: Head, skip: int = 0) -> list[list[str]]:
        return list(islice(self.rows(head.text[: 1 << 16]), skip, skip + _FIRST_ROWS))

    def quotes_pair_up(self, head: Head) -> bool:
        try:
            for _ in self.rows(head.text, strict=True):
                pass
        except csv.Error as error:
            return head.is_cut and "end of data" in str(error)
        return True


def excel_separator(head: Head) -> str | None:
    """Excel may name it in a line of its own."""
    line = re.match(r'"?sep=(.)"?[\r\n]', head.text, re.IGNORECASE)
    return line[1] if line else None


def syntax_of(head: Head, given: Mapping[str, str]) -> Syntax:
    """Picks the separator that gives most rows one width.

    DuckDB's `sniff_csv` is not used: one short row or open quote makes it read the whole file as a single column.
    """
    named = (given.get("sep") or given.get("delimiter") or "").replace("\\t", "\t") or excel_separator(head)
    spans = given.get("multiline", "").lower() != "false"
    # Spark's default escape is a backslash, and nearly every writer doubles its quotes instead.
    quote = given.get("quote", '"')
    syntax = Syntax(named or ",", quote, given.get("escape", quote), given.get("comment", ""), spans)
    if named:
        return syntax
    tables = {sep: replace(syntax, sep=sep).first_rows(head) for sep in _SEPARATORS}

    def regularity(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in tables[separator] if len(row) > 1)
        return max(((count, width) for width, count in widths.items()), default=(0, 0))

    best = max(tables, key=regularity)
    return replace(syntax, sep=best) if regularity(best)[0] * 3 >= len(tables[best]) else syntax


def with_escape(syntax: Syntax, samples: Sequence[Head], layout: FileLayout) -> Syntax:
    """A backslash before a quote either escapes it, or ends a value such as a Windows path."""
    doubtful = [head for head in samples if syntax.quote and f"\\{syntax.quote}" in head.text]
    if not doubtful:
        return syntax

    def faults(option: Syntax) -> tuple[int, int, int]:
        widths = [Counter(map(len, option.rows(head.text))) for head in doubtful]
        ragged = sum(own.total() - max(own.values(), default=0) for own in widths)
        unpaired = sum(not option.quotes_pair_up(head) for head in doubtful)
        return ragged, unpaired, -sum(own.total() for own in widths)

    scores = {option: faults(option) for option in (syntax, replace(syntax, escape="\\"))}
    if len(set(scores.values())) == 1:
        layout.notes.append(
            f"{doubtful[0].name} has a backslash before a quote, which is kept as text. "
            "If it escapes the quote, pass --option 'escape=\\'."
        )
    return min(scores, key=lambda option: scores[option])


def refuse_stray_quote(head: Head, syntax: Syntax, skip: int) -> None:
    """A quote that is only text would join the lines up to the next one into a row."""
    rows = list(syntax.rows(head.text))
    # The sample may end inside a value.
    values = (value.rstrip("\n") if head.is_cut else value for row in rows for value in row)
    if (value := next((value for value in values if "\n" in value), None)) is None:
        return
    lines = islice(replace(syntax, quote="").rows(head.text), skip, None)
    if len({len(line) for line in lines}) == 1 or not syntax.quotes_pair_up(head):
        start = value.partition("\n")[0][:40]
        raise Unusable(
            f"In {head.name}, the quote before {start!r} would join lines that may be rows of their own. "
            "Pass --option quote= if quotes are text, or --option multiLine=true if values have line breaks."
        )
