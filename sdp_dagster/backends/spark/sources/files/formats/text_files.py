"""What the formats that are text have in common: an encoding, and lines."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.sources.files.compression import plain_head
from sdp_dagster.backends.spark.sources.files.errors import UnreadableFile
from sdp_dagster.backends.spark.sources.files.formats.base import FILE, FileFormat, Shape, file_at
from sdp_dagster.backends.spark.sources.files.hadoop import HEAD_BYTES
from sdp_dagster.encoding import declared_encoding, text_of

_NAME_IT = "set the reader option `encoding` (Excel writes windows-1252)"


@dataclass(frozen=True)
class Head:
    """The start of a text file."""

    encoding: str
    text: str
    # Whether the file goes on.
    is_cut: bool


def is_wide(encoding: str) -> bool:
    """In these, the byte of a line break is also part of other characters."""
    return codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))


class TextFiles(FileFormat[Shape]):
    """A format whose files are text."""

    def head(self, file: DataFile, size: int = HEAD_BYTES) -> Head:
        """A byte order mark outranks the options."""
        # Told to ignore corrupt files, Spark would keep the start of one and say nothing.
        head = plain_head(self.hadoop, file, self.source.flag("ignoreCorruptFiles"), size)
        named = self.source.option("encoding") or self.source.option("charset") or self.own_encoding(file, head)
        encoding, is_cut = declared_encoding(head, named) or "UTF-8", len(head) == size
        encoding = "UTF-8" if codecs.lookup(encoding).name == "utf-8" else encoding
        if (text := text_of(head, encoding, is_cut=True)) is None:
            raise UnreadableFile(file, f"is not {encoding} text", f"Unpack it if it is an archive, or {_NAME_IT}")
        if encoding != "UTF-8" and not is_wide(encoding):
            is_utf8 = not head.isascii() and text_of(head, "UTF-8", is_cut) is not None
            if is_cut and head.isascii():
                others = self._bytes([file]).where(
                    F.octet_length("value") != F.regexp_count("value", F.lit(r"\p{ASCII}"))
                )
                is_utf8 = bool(others.agg(F.bool_and(F.is_valid_utf8("value"))).collect()[0][0])
            if is_utf8:
                raise UnreadableFile(
                    file, f"is UTF-8 text, and the option says {encoding}", "Remove the option `encoding`"
                )
        return Head(encoding, text, is_cut)

    def own_encoding(self, file: DataFile, head: bytes) -> str | None:
        """The one that the file names, if its format has a way to."""
        return None

    def refuse_other_encoding(self, encoding: str, files: Sequence[DataFile]) -> None:
        """Spark would put U+FFFD in the place of each character that is not UTF-8."""
        if encoding == "UTF-8":
            invalid = self._bytes(files).where(~F.is_valid_utf8("value"))
            for path, line in invalid.select("_metadata.file_path", F.left(F.make_valid_utf8("value"), F.lit(60))).take(
                1
            ):
                raise UnreadableFile(
                    file_at(path, files), f"is not UTF-8 text, at {line!r}", f"Save it so, or {_NAME_IT}"
                )

    def lines(self, encoding: str, files: Sequence[DataFile], whole: bool) -> DataFrame:
        """The column `text`, with a row per line or per `whole` file, and FILE."""
        wide, text = is_wide(encoding), F.col("value")
        # Spark's text reader knows only UTF-8.
        if encoding != "UTF-8":
            text = F.decode(text.cast("binary"), encoding)
        if wide and not whole:
            end = re.escape(self.options.get("linesep", "")) or r"\r\n|\r|\n"
            text = F.explode(F.split(F.regexp_replace(text, rf"(?:{end})\z", ""), end))
        return self._bytes(files, whole or wide).select(text.alias("text"), F.col("_metadata").alias(FILE))

    def _bytes(self, files: Sequence[DataFile], whole: bool = False) -> DataFrame:
        return self.load(self.spark.read.format("text").options(**self.options).option("wholetext", whole), files)
