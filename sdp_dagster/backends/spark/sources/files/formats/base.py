"""What the file reader asks of a format."""

import codecs
import re
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, TypeVar

from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.context import TableReport
from sdp_dagster.backends.spark.sources.files.compression import plain_head
from sdp_dagster.backends.spark.sources.files.errors import UnreadableFile
from sdp_dagster.backends.spark.sources.files.hadoop import READ_OPTIONS, HadoopFiles
from sdp_dagster.encoding import declared_encoding, text_of
from sdp_runtime.spec import Source
from sdp_runtime.spec.formats.files import rescue_column

# The columns that `parse` adds to the schema's.
FILE = "__sdp_file"  # Spark's `_metadata`.
REST = "__sdp_rest"  # A JSON object of the values that found no column, or NULL.
TEXT = "__sdp_text"  # The record, if it did not parse or a value had the wrong type.
BROKEN = "__sdp_broken"  # Whether it did not parse. NULL if its TEXT is put off.

Shape = TypeVar("Shape", bound=Hashable)

# The file reader acts on these itself.
_NOT_FOR_SPARK = {
    "badrecordspath",
    "charset",
    "columnnameofcorruptrecord",
    "encoding",
    "enforceschema",
    "filenamepattern",
    "header",
    "inferschema",
    "mergeschema",
    "mode",
    "modifiedafter",
    "modifiedbefore",
    "multiline",
    "pathglobfilter",
    "recursivefilelookup",
    "samplingratio",
    "schemalocation",
    "wholetext",
}


class FileFormat(ABC, Generic[Shape]):
    """Parses the files of one format. Files that can be parsed together have the same `Shape`."""

    # What else to know when a record does not parse.
    malformed_note = ""

    def __init__(self, spark: SparkSession, source: Source, report: TableReport) -> None:
        self.spark = spark
        self.source = source
        self.report = report
        self.hadoop = HadoopFiles(spark)
        self.rescues = rescue_column(source) is not None
        self.case_sensitive = source.flag("readerCaseSensitive", default=self.rescues)
        self.infers_types = source.flag("cloudFiles.inferColumnTypes")
        self.options = {
            key.lower(): value
            for key, value in source.options.items()
            if not key.lower().startswith("cloudfiles.") and key.lower() not in _NOT_FOR_SPARK
        }

    @abstractmethod
    def shape(self, file: DataFile) -> Shape:
        """Looks into a file. Files of one shape are read together."""

    @abstractmethod
    def infer(self, groups: Mapping[Shape, Sequence[DataFile]], known: StructType | None) -> StructType:
        """The files' columns. `known` is the schema so far."""

    @abstractmethod
    def parse(self, shape: Shape, files: Sequence[DataFile], schema: StructType) -> DataFrame:
        """The schema's columns, then FILE, REST, TEXT and BROKEN."""

    def parse_put_off(self, rows: DataFrame, schema: StructType) -> DataFrame:
        """The same for the records that `parse` has put off, if a format has a slower way for some."""
        return rows

    def may_hold(self, shape: Shape, name: str) -> bool:
        """False if asking for this column would shift the others."""
        return True

    def load(self, reader: DataFrameReader, files: Sequence[DataFile]) -> DataFrame:
        # The names are not patterns, and partition folders are read from the path later.
        reader = reader.options(**READ_OPTIONS, __globPaths__="false", recursiveFileLookup="true")
        return reader.load([file.uri for file in files])

    def lines(self, encoding: str, files: Sequence[DataFile], whole: bool) -> DataFrame:
        """The column `text`, with a row per line or per `whole` file, and FILE."""
        reader = self.spark.read.format("text").options(**self.options)
        # Spark's text reader knows only UTF-8.
        rows = self.load(reader.option("wholetext", whole or encoding != "UTF-8"), files)
        text = F.col("value")
        if encoding != "UTF-8":
            text = F.decode(text.cast("binary"), encoding)
            if not whole:
                end = re.escape(self.options.get("linesep", "")) or r"\r\n|\r|\n"
                text = F.explode(F.split(F.regexp_replace(text, rf"(?:{end})\z", ""), end))
        return rows.select(text.alias("text"), F.col("_metadata").alias(FILE))

    def match(self, found: Sequence[str], schema: StructType) -> dict[str, int]:
        """Where each of the schema's columns is among a file's."""
        positions = {}
        for name in schema.names:
            near = [i for i, other in enumerate(found) if not self.case_sensitive and other.lower() == name.lower()]
            if name in found or near:
                positions[name] = found.index(name) if name in found else near[0]
        return positions

    def sniff(self, file: DataFile) -> tuple[str, str]:
        """A text file's encoding and first lines. A byte order mark outranks the options."""
        # Told to ignore corrupt files, Spark would keep the start of one and say nothing.
        head = plain_head(self.hadoop, file, verify=self.source.flag("ignoreCorruptFiles"))
        named = self.source.option("encoding") or self.source.option("charset")
        encoding = declared_encoding(head, named) or "UTF-8"
        if (text := text_of(head, encoding, is_cut=True)) is None:
            fix = "Unpack it if it is an archive, or set the reader option `encoding` (Excel writes windows-1252)"
            raise UnreadableFile(file, f"is not {encoding} text", fix)
        return "UTF-8" if codecs.lookup(encoding).name == "utf-8" else encoding, text


def well_formed(rest: Sequence[Column] = ()) -> list[Column]:
    """REST, TEXT and BROKEN, for a format in which no single record can be malformed."""
    return [json_object(rest).alias(REST), F.lit(None).cast("string").alias(TEXT), F.lit(False).alias(BROKEN)]


def json_object(values: Sequence[Column]) -> Column:
    """The named values that are not NULL, or NULL if there are none."""
    if not values:
        return F.lit(None).cast("string")
    return F.nullif(F.to_json(F.struct(*values), {"ignoreNullFields": "true"}), F.lit("{}"))
