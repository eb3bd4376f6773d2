"""What the file reader asks of a format."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Generic, TypeVar
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.context import TableReport
from sdp_dagster.backends.spark.sources.files.hadoop import READ_OPTIONS, HadoopFiles
from sdp_dagster.backends.spark.sources.files.values import TextValues
from sdp_runtime.spec import Source
from sdp_runtime.spec.formats.files import rescue_column, variant_column

# The columns that `parse` adds to the schema's.
FILE = "__sdp_file"  # Spark's `_metadata`.
REST = "__sdp_rest"  # A JSON object of the values that found no column, or NULL.
TEXT = "__sdp_text"  # The record, if it did not parse or a value had the wrong type.
BROKEN = "__sdp_broken"  # Whether it did not parse. NULL if its TEXT is put off.
# And those that it may add.
REMARKS = "__sdp_remarks"  # Warnings about the record, a line each, or NULL.
NO_RECORD = "__sdp_no_record"  # Whether it is left out, as a row of bare separators is.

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
    "singlevariantcolumn",
    "wholetext",
}


class FileFormat(ABC, Generic[Shape]):
    """Parses the files of one format. Files that can be parsed together have the same `Shape`."""

    # What is wrong with a record that is BROKEN.
    broken_cause = "do not parse"
    # The REMARKS that stop the table.
    fatal_remarks: tuple[str, ...] = ()

    def __init__(self, spark: SparkSession, source: Source, report: TableReport) -> None:
        self.spark = spark
        self.source = source
        self.report = report
        self.hadoop = HadoopFiles(spark)
        self.rescues = rescue_column(source) is not None
        self.case_sensitive = source.flag("readerCaseSensitive", default=self.rescues)
        self.infers_types = source.flag("cloudFiles.inferColumnTypes")
        self.variant_column = variant_column(source)
        # The table's columns so far. They tell a header from a title.
        self.columns: Sequence[str] = ()
        self._warned: set[str] = set()
        self.options = {
            key.lower(): value
            for key, value in source.options.items()
            if not key.lower().startswith("cloudfiles.") and key.lower() not in _NOT_FOR_SPARK
        }
        self.values = TextValues(spark, self.options)

    @abstractmethod
    def shape(self, file: DataFile) -> Shape:
        """Looks into a file. Files of one shape are read together."""

    def settled(
        self, groups: Mapping[Shape, Sequence[DataFile]], hopeful: bool = False
    ) -> Mapping[Shape, Sequence[DataFile]]:
        """The groups again, once the executors have found what the start of a file does not show.

        With `hopeful`, not for the files that seem clean. `parse` then puts off any record that is not.
        """
        return groups

    def refuse_misread(self, shape: Shape, files: Sequence[DataFile]) -> None:
        """A second look at files that gave broken or garbled records. Raises if the file is to blame."""

    def warn(self, file: DataFile, cause: str, effect: str) -> None:
        """Once for all files that do the same."""
        if effect not in self._warned:
            self._warned.add(effect)
            self.report.warn(f"{file.name} {cause}. {effect}")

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

    def match(self, found: Sequence[str], schema: StructType) -> dict[str, int]:
        """Where each of the schema's columns is among a file's."""
        positions = {}
        for name in schema.names:
            near = [i for i, other in enumerate(found) if not self.case_sensitive and other.lower() == name.lower()]
            if name in found or near:
                positions[name] = found.index(name) if name in found else near[0]
        return positions


def well_formed(rest: Sequence[Column] = ()) -> list[Column]:
    """REST, TEXT and BROKEN, for a format in which no single record can be malformed."""
    return [json_object(rest).alias(REST), F.lit(None).cast("string").alias(TEXT), F.lit(False).alias(BROKEN)]


def json_object(values: Sequence[Column]) -> Column:
    """The named values that are not NULL, or NULL if there are none."""
    if not values:
        return F.lit(None).cast("string")
    return F.nullif(F.to_json(F.struct(*values), {"ignoreNullFields": "true"}), F.lit("{}"))


def remarks(found: Mapping[str, Column]) -> Column:
    """REMARKS, from each warning and when it holds."""
    texts = (F.when(condition, text) for text, condition in found.items())
    return F.nullif(F.concat_ws("\n", *texts), F.lit("")).alias(REMARKS)


def any_of(conditions: Iterable[Column]) -> Column:
    """A chain of ORs over a wide table would overflow the analyzer's stack."""
    return F.coalesce(*(F.when(condition, True) for condition in conditions), F.lit(False))


def file_at(path: str, files: Sequence[DataFile]) -> DataFile:
    """The file that Spark's `file_path` stands for."""
    return max((file for file in files if unquote(path).endswith(f"/{file.name}")), key=lambda file: len(file.name))
