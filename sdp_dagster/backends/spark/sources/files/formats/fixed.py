"""Text and binary files, whose columns do not depend on their content."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.sources.files.formats.base import FILE, FileFormat, well_formed
from sdp_dagster.backends.spark.sources.files.formats.text_files import TextFiles
from sdp_dagster.backends.spark.sources.files.schema import fixed_schema
from sdp_dagster.project.diagnostics import some
from sdp_runtime.spec.formats.files import fixed_columns


class FixedFormat(FileFormat[str]):
    """Reads files whose columns do not depend on their content."""

    @abstractmethod
    def _rows(self, shape: str, files: Sequence[DataFile]) -> DataFrame:
        """The format's columns and FILE."""

    def infer(self, groups: Mapping[str, Sequence[DataFile]], known: T.StructType | None) -> T.StructType:
        return fixed_schema(self.source)

    def parse(self, shape: str, files: Sequence[DataFile], schema: T.StructType) -> DataFrame:
        rows = self._rows(shape, files)
        held = {name.lower(): rows[at] for at, name in enumerate(fixed_columns(self.source))}
        if missing := [name for name in schema.names if name.lower() not in held]:
            self.report.warn(f"Neither the files nor their folders have {some(missing)}, so the rows have NULL there.")
        values = (held.get(f.name.lower(), F.lit(None)).cast(f.dataType).alias(f.name) for f in schema)
        return rows.select(*values, FILE, *well_formed())

    def may_hold(self, shape: str, name: str) -> bool:
        return name in fixed_columns(self.source)


class TextFormat(FixedFormat, TextFiles[str]):
    """Reads text files. Those of one encoding are read together."""

    def shape(self, file: DataFile) -> str:
        return self.head(file).encoding

    def refuse_misread(self, shape: str, files: Sequence[DataFile]) -> None:
        self.refuse_other_encoding(shape, files)

    def _rows(self, shape: str, files: Sequence[DataFile]) -> DataFrame:
        lines = self.lines(shape, files, whole=self.source.flag("wholeText"))
        return lines.withColumn("text", F.make_valid_utf8("text"))


class BinaryFormat(FixedFormat):
    """Reads each file as one row of bytes."""

    def shape(self, file: DataFile) -> str:
        return ""

    def _rows(self, shape: str, files: Sequence[DataFile]) -> DataFrame:
        rows = self.load(self.spark.read.format("binaryFile").options(**self.options), files)
        return rows.select(*fixed_columns(self.source), F.col("_metadata").alias(FILE))
