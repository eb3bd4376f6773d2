"""How a CSV file escapes its quotes, and whether its values have line breaks. Every line has a say."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F

from sdp_dagster.backends.spark.sources.files.formats.base import FILE

BACKSLASH = "\\"


@dataclass(frozen=True)
class Reading:
    """How one file reads with one escape."""

    escape: str
    has_breaks: bool
    # The first line whose quote is never closed, or not where a value ends.
    unclosed: str | None
    # How many lines have a quote inside a quoted value that is not escaped, and one of them.
    strays: int
    stray: str | None
    # Whether a quoted value has a backslash that escapes nothing, as a Windows path does.
    has_path: bool

    @property
    def faults(self) -> tuple[bool, int]:
        return self.unclosed is not None, self.strays


class Quotes:
    """Patterns for the lines of a CSV file. Python and Java read them alike."""

    def __init__(self, sep: str, options: Mapping[str, str]) -> None:
        self.quote = options.get("quote", '"')
        self._given, self._comment = options.get("escape"), options.get("comment")
        self._sep, self._quote = _escaped(sep), _escaped(self.quote)
        self._bare = f"[^{self._sep}]*+" if len(sep) == 1 else f"(?:(?!{self._sep}).)*+"
        self._opening = (" *+" if options.get("ignoreleadingwhitespace", "").lower() == "true" else "") + self._quote
        # A line that matches reads the same whichever way the open questions are answered.
        self._plain = self._closed(self._inside(self._given) if self._given else self._without_escapes)
        if len(sep) == 1:
            # Most lines match this, which goes from quote to quote and takes a fraction of the time.
            quote, other, rest = self._quote, f"[^{self._sep}]", f"[^{self._quote}]*+"
            value = f"(?<!{other}){quote}[^{quote}{_escaped(self._given or BACKSLASH)}]*+{quote}(?!{other})"
            self._plain = f"{rest}(?:{value}{rest})*+|{self._plain}"

    def are_plain(self, text: str) -> bool:
        if not self.quote or self.quote not in text:
            return True
        return all(
            re.fullmatch(self._plain, line, re.DOTALL) for line in re.split(r"[\r\n]+", text) if self.quote in line
        )

    def doubtful(self, lines: DataFrame) -> list[str]:
        """The paths of the files that have a line which is not plain."""
        odd = self._quoted(lines).where(~_matches(F.col("text"), self._plain))
        return [path for (path,) in odd.select(f"{FILE}.file_path").distinct().collect()]

    def readings(self, lines: DataFrame) -> dict[str, list[Reading]]:
        """By a file's path: with the escape of the options or Spark's own first, and then with the other."""
        escapes = list(dict.fromkeys([self._given or BACKSLASH, self.quote, BACKSLASH]))
        numbered = self._quoted(lines.withColumn("order", F.monotonically_increasing_id()))
        steps = reduce(DataFrame.union, (self._steps(numbered, escape) for escape in escapes))
        found: dict[str, list[Reading]] = {}
        for path, *facts in sorted(_followed(steps), key=lambda row: escapes.index(row.escape)):
            found.setdefault(path, []).append(Reading(*facts))
        return found

    def _quoted(self, lines: DataFrame) -> DataFrame:
        text = F.col("text")
        quoted = lines.where(text.contains(self.quote))
        return quoted.where(~text.startswith(self._comment)) if self._comment else quoted

    def _steps(self, lines: DataFrame, escape: str) -> DataFrame:
        """For each line, whether it ends inside a value: if it starts outside one, and if it starts inside."""
        text, inside = F.col("text"), self._inside(escape)
        closed, opened = self._closed(inside), f"(?:{self._value(inside)}{self._sep})*+{self._opening}{inside}"

        def ends_inside(line: Column) -> Column:
            return F.when(_matches(line, closed), 0).when(_matches(line, opened), 1)

        only_escapes = rf"(?:[^{self._quote}\\]++|\\[{self._quote}\\])*+"
        has_path = text.contains(BACKSLASH * 2) & ~_matches(text, self._closed(only_escapes))
        return lines.select(
            F.col(f"{FILE}.file_path").alias("path"),
            F.lit(escape).alias("escape"),
            F.struct(f"{FILE}.file_block_start", "order").alias("order"),
            F.left(text, F.lit(200)).alias("text"),
            ends_inside(text).alias("from_outside"),
            ends_inside(F.concat(F.lit(self.quote), text)).alias("from_inside"),
            (has_path & _matches(text, closed)).alias("has_path"),
        )

    @property
    def _without_escapes(self) -> str:
        return rf"(?:[^{self._quote}\\]++|\\(?![{self._quote}\\]))*+"

    def _inside(self, escape: str) -> str:
        quote, mark = self._quote, _escaped(escape)
        return (
            f"(?:[^{quote}]++|{quote}{quote})*+"
            if mark == quote
            else f"(?:[^{quote}{mark}]++|{mark}[{quote}{mark}]?+)*+"
        )

    def _value(self, inside: str) -> str:
        return f"(?:{self._opening}{inside}{self._quote}(?:(?!{self._sep}) )*+|(?!{self._opening}){self._bare})"

    def _closed(self, inside: str) -> str:
        return f"{self._value(inside)}(?:{self._sep}{self._value(inside)})*+"


def _followed(steps: DataFrame) -> Sequence[Row]:
    """Goes through each file's lines in order. A row has a path, and then the fields of a `Reading`."""
    in_file = Window.partitionBy("path", "escape").orderBy("order")
    outside, inside = F.coalesce("from_outside", F.lit(0)), F.col("from_inside")
    # A line that fits one start only, or ends alike for both, settles the state. Any other keeps it or flips it.
    settles = inside.isNull() | (inside == outside)
    flips = F.sum((~settles & (outside == 1)).cast("long")).over(in_file)
    rows = steps.withColumn("flips", flips)
    settled = F.last(F.when(settles, outside + F.col("flips")), ignorenulls=True).over(in_file)
    rows = rows.withColumn("after", (F.coalesce(settled, F.lit(0)) + F.col("flips")) % 2)
    rows = rows.withColumns({"before": F.lag("after", 1, 0).over(in_file), "next": F.lead("after").over(in_file)})
    starts, is_open = F.col("before") == 0, F.col("after") == 1
    rows = rows.withColumn("first", F.last(F.when(starts, F.col("text")), ignorenulls=True).over(in_file))
    is_unclosed = (~starts & inside.isNull()) | (is_open & F.col("next").isNull())
    is_stray = starts & F.col("from_outside").isNull()
    return (
        rows.groupBy("path", "escape")
        .agg(
            F.bool_or(is_open),
            F.min_by("first", F.when(is_unclosed, F.col("order"))),
            F.count_if(is_stray),
            F.min_by("text", F.when(is_stray, F.col("order"))),
            F.bool_or("has_path"),
        )
        .collect()
    )


def _matches(text: Column, pattern: str) -> Column:
    return text.rlike(rf"(?s)\A(?:{pattern})\z")


def _escaped(text: str) -> str:
    return "".join(f"\\x{ord(character):02x}" if character.isascii() else character for character in text)
