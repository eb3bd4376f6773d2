"""How each CSV file is to be read: by its start, and then by all its quotes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from sdp_dagster.backends.csv_layout.layout import Layout, Unclear, layout_of, needs
from sdp_dagster.backends.csv_layout.syntax import SEPARATORS
from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.sources.files import partitions
from sdp_dagster.backends.spark.sources.files.errors import UnreadableFile
from sdp_dagster.backends.spark.sources.files.formats.base import FILE, file_at
from sdp_dagster.backends.spark.sources.files.formats.csv.quotes import BACKSLASH, Quotes, Reading
from sdp_dagster.backends.spark.sources.files.formats.text_files import TextFiles, is_wide
from sdp_dagster.backends.spark.sources.files.values import NO_CHARACTER

# For a file whose first rows do not fit in the usual head.
_LONG_HEAD = 16 << 20


@dataclass(frozen=True)
class CsvShape:
    """What CSV files need in common to be parsed together."""

    encoding: str
    layout: Layout
    # None until the executors have seen the file's quotes.
    escape: str | None
    # Whether its first line ends as on Windows, where that matters: in a file that is read whole.
    has_crlf: bool = False
    has_breaks: bool = False
    # Whether its start gives hope that all its lines are clean, in which case its quotes need no look of their own.
    seems_clean: bool = False


class CsvFiles(TextFiles[CsvShape]):
    """Finds the shape of CSV files."""

    @cached_property
    def _given(self) -> dict[str, str]:
        return {key.lower(): value for key, value in self.source.options.items()}

    @property
    def _escape(self) -> str:
        return self.options.get("escape", BACKSLASH)

    def shape(self, file: DataFile) -> CsvShape:
        head = self.head(file)
        if head.is_cut and max(map(head.text.count, "\r\n")) < int(self.options.get("skiprows", 0)) + 3:
            head = self.head(file, _LONG_HEAD)
        in_path = {key.lower() for key in partitions.found_in([file])}
        columns = [name for name in self.columns if name.lower() not in in_path]
        try:
            layout = layout_of(head.text, head.is_cut, self._given, columns, self.source.schema is not None)
        except Unclear as error:
            raise UnreadableFile(file, *error.args) from None
        for cause, effect in layout.warnings:
            self.warn(file, cause, effect)
        quotes = Quotes(layout.sep, self.options)
        is_plain = quotes.are_plain(head.text.rpartition("\n")[0] if head.is_cut else head.text)
        is_settled = not quotes.quote or (is_plain and not head.is_cut)
        is_simple = quotes.quote == '"' and self._escape in '"\\' and layout.sep in list(SEPARATORS)
        is_simple &= len(layout.names) > 1 and layout.above < 2 and not (is_wide(head.encoding) or self.variant_column)
        has_crlf = bool(re.match(r"[^\r\n]+\r\n", head.text)) and "linesep" not in self.options
        has_crlf &= not is_settled or is_wide(head.encoding)
        return CsvShape(
            head.encoding,
            layout,
            self._escape if is_settled else None,
            has_crlf,
            seems_clean=is_plain and is_simple and not is_settled,
        )

    def settled(
        self, groups: Mapping[CsvShape, Sequence[DataFile]], hopeful: bool = False
    ) -> dict[CsvShape, list[DataFile]]:
        shapes = {file: shape for shape, files in groups.items() for file in files}
        open_files: dict[tuple[str, str], list[DataFile]] = {}
        for file, shape in shapes.items():
            if shape.escape is None and not (hopeful and shape.seems_clean):
                open_files.setdefault((shape.encoding, shape.layout.sep), []).append(file)
                shapes[file] = replace(shape, escape=self._escape)
        for (encoding, sep), files in open_files.items():
            quotes = Quotes(sep, self.options)
            doubtful = [file_at(path, files) for path in quotes.doubtful(self._lines(encoding, files))]
            for path, readings in sorted(quotes.readings(self._lines(encoding, doubtful)).items()) if doubtful else ():
                file = file_at(path, doubtful)
                reading = self._chosen(file, encoding, readings)
                shapes[file] = replace(shapes[file], escape=reading.escape, has_breaks=reading.has_breaks)
        settled: dict[CsvShape, list[DataFile]] = {}
        for file, shape in shapes.items():
            settled.setdefault(shape, []).append(file)
        return settled

    def refuse_misread(self, shape: CsvShape, files: Sequence[DataFile]) -> None:
        self.refuse_other_encoding(shape.encoding, files)

    def _lines(self, encoding: str, files: Sequence[DataFile]) -> DataFrame:
        if not is_wide(encoding):
            return self.lines(encoding, files, whole=False)
        # Unlike the text reader, this one need not hold a whole file to find its lines.
        reader = self.spark.read.format("csv").options(encoding=encoding, multiLine=True, sep=NO_CHARACTER, quote="")
        return self.load(reader.schema("text string"), files).withColumn(FILE, F.col("_metadata"))

    def _chosen(self, file: DataFile, encoding: str, readings: Sequence[Reading]) -> Reading:
        own, best = readings[0], min(readings, key=lambda r: (r.faults, r.has_path and r.escape == BACKSLASH))
        how = "escapes quotes with a backslash" if best.escape == BACKSLASH else "doubles quotes, or has no escapes"
        option = f"escape: '{best.escape}'"
        if "escape" in self.options:
            if any(own.faults) and not any(best.faults):
                raise UnreadableFile(file, f"{how}, and the option says otherwise", f"Set the reader option `{option}`")
            best = own
        elif any(not any(other.faults) and other.has_breaks != best.has_breaks for other in readings):
            cause = "has a backslash before a quote, which may escape it or end a value"
            raise UnreadableFile(file, cause, "Set the reader option `escape`")
        if best.unclosed is not None:
            cause = f"opens a quote that it does not close, in {self._place(file, encoding, best.unclosed)}"
            raise UnreadableFile(file, cause, "If quotes are only text there, set the reader option `quote: ''`")
        if best is not own:
            self.warn(file, how, needs(option))
        if best.has_breaks and not self.source.flag("multiLine"):
            if "multiline" in self._given:
                raise UnreadableFile(
                    file, "has line breaks in quoted values", "Set the reader option `multiLine: true`"
                )
            self.warn(file, "has line breaks in quoted values", needs("multiLine: true"))
        if best.stray is not None and "unescapedquotehandling" not in self.options:
            cause = f"has a quote inside a quoted value, in {self._place(file, encoding, best.stray)}"
            self.warn(file, cause, "Such a value keeps all its quotes, and ends at the next separator.")
        return best

    def _place(self, file: DataFile, encoding: str, start: str) -> str:
        lines = self.lines(encoding, [file], whole=False).withColumn("order", F.monotonically_increasing_id())
        number = F.row_number().over(
            Window.partitionBy(f"{FILE}.file_path").orderBy(f"{FILE}.file_block_start", "order")
        )
        found = lines.select((F.left("text", F.lit(200)) == start).alias("is_it"), number.alias("number"))
        return f"line {found.where('is_it').agg(F.min('number')).collect()[0][0] or 1}: {start[:60]!r}"
