"""How CSV text falls into rows and values."""

import csv
import io
import re
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

SEPARATORS = ",;\t|"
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

    def numbered(self, text: str, skip: int = 0, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row after `skip` lines, with the number of lines above it. Blank lines are no rows, as in Spark."""
        if self.quote and self.escape not in ("", self.quote):
            pairs = f"{re.escape(self.escape)}[{re.escape(self.escape + self.quote)}]"
            text = re.sub(pairs, lambda pair: self.quote * 2 if pair[0][1] == self.quote else self.escape, text)
        # Python's reader takes only a separator of one character, and values of limited length.
        csv.field_size_limit(max(csv.field_size_limit(), len(text)))
        lines = islice(enumerate(io.StringIO(text.replace(self.sep, "\x1f"), newline=None)), skip, None)
        content = [
            (number, line)
            for number, line in lines
            if line.strip(" \t\n") and not (self.comment and line.startswith(self.comment))
        ]
        for part in [content] if self.spans else ([(number, line.rstrip("\n"))] for number, line in content):
            texts = (line for _, line in part)
            reader, done = csv.reader(texts, delimiter="\x1f", quotechar=self.quote or "\x1e", strict=strict), 0
            for row in reader:
                yield part[done][0], [value.replace("\x1f", self.sep) for value in row]
                done = reader.line_num

    def rows(self, text: str, skip: int = 0) -> Iterator[list[str]]:
        return (row for _, row in self.numbered(text, skip))

    def first_rows(self, text: str, skip: int = 0) -> dict[int, list[str]]:
        return dict(islice(self.numbered(text, skip), _FIRST_ROWS))

    def quotes_pair_up(self, text: str, is_cut: bool) -> bool:
        try:
            for _ in self.numbered(text, strict=True):
                pass
        except csv.Error as error:
            return is_cut and "end of data" in str(error)
        return True

    def shown(self, row: Sequence[str]) -> str:
        text = self.sep.join(row)
        return repr(text if len(text) <= 80 else f"{text[:77]}...")


def given_separator(options: Mapping[str, str]) -> str:
    """Empty if the reader options, which are in lower case, have none."""
    return (options.get("sep") or options.get("delimiter") or "").replace("\\t", "\t")


def excel_separator(text: str) -> str | None:
    """Excel may name it in a line of its own."""
    line = re.match(rf'"?sep=(.)"?[{SEPARATORS}]*([\r\n]|\Z)', text, re.IGNORECASE)
    return line[1] if line else None


def likely_separator(text: str) -> str:
    """DuckDB's choice. It pads short rows, or one of them would make it take the file for a single column."""
    import duckdb

    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        sample = Path(folder, "sample.csv")
        sample.write_text(re.sub(r"\r\n?", "\n", text[: 1 << 16]), "utf-8")
        query = "SELECT Delimiter FROM sniff_csv(?, null_padding = true, ignore_errors = true, all_varchar = true)"
        try:
            found = str(database.execute(query, [str(sample)]).fetchall()[0][0])
        except duckdb.Error:
            return ","
    return found if found in SEPARATORS else ","


def column_names(header: Sequence[str]) -> list[str]:
    """Blank and repeated names get their position, as in Spark."""
    names = [name.strip() for name in header]
    seen = Counter(name.lower() for name in names)
    return [f"{name or '_c'}{i}" if not name or seen[name.lower()] > 1 else name for i, name in enumerate(names)]
