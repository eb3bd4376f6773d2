"""Parquet, Avro and ORC files, whose stored types may differ from file to file."""

from collections.abc import Mapping, Sequence

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.errors import describe
from sdp_dagster.backends.spark.schemas import field_paths, find, merged, relaxed, widens
from sdp_dagster.backends.spark.sources.files.errors import CorruptFile, UnreadableFile
from sdp_dagster.backends.spark.sources.files.formats.base import FILE, FileFormat, well_formed


class TypedFormat(FileFormat[str]):
    """Reads files that store their schema. Those with one schema are read together."""

    def infer(self, groups: Mapping[str, Sequence[DataFile]], known: T.StructType | None) -> T.StructType:
        return merged(self._rows(files[:1]).schema for files in groups.values())

    def parse(self, shape: str, files: Sequence[DataFile], schema: T.StructType) -> DataFrame:
        rows = self._rows(files)
        stored = rows.schema.fields
        rows = rows.select("*", rows.metadataColumn("_metadata").alias(FILE))
        rows = rows.toDF(*(f"c{i}" for i in range(len(stored))), FILE)
        positions = self.match([f.name for f in stored], schema)
        values, whole = [], set()
        for field in schema:
            i = positions.get(field.name)
            value = None if i is None else _converted(F.col(f"c{i}"), stored[i].dataType, field.dataType)
            if i is not None and value is None and not self.rescues:
                raise UnreadableFile(
                    files[0],
                    f"stores {field.name} as {stored[i].dataType.simpleString()}, "
                    f"not as {field.dataType.simpleString()}",
                    "Correct the schema or set the reader option `rescuedDataColumn`",
                )
            if i is not None and value is not None and _paths(stored[i].dataType) <= _paths(field.dataType):
                whole.add(i)
            values.append((F.lit(None) if value is None else value).cast(field.dataType).alias(field.name))
        rest = [F.col(f"c{i}").alias(f.name) for i, f in enumerate(stored) if i not in whole]
        return rows.select(*values, FILE, *well_formed(rest))

    def _rows(self, files: Sequence[DataFile]) -> DataFrame:
        try:
            return self.load(self.spark.read.format(self.source.data_format or "").options(**self.options), files)
        except (PySparkException, Py4JJavaError) as error:
            cause = describe(error)
            fix = "Write timestamps in microseconds (pandas: coerce_timestamps='us')" if "NANOS" in cause else ""
            raise UnreadableFile(files[0], f"cannot be read: {cause.rstrip('.')}", fix) from error


class ParquetFormat(TypedFormat):
    """Reads Parquet files."""

    def shape(self, file: DataFile) -> str:
        return self.hadoop.parquet_schema(file.uri)


class OrcFormat(TypedFormat):
    """Reads ORC files."""

    def shape(self, file: DataFile) -> str:
        return self.hadoop.orc_schema(file.uri)


class AvroFormat(TypedFormat):
    """Reads Avro files."""

    def shape(self, file: DataFile) -> str:
        schema, marker = self.hadoop.avro_header(file.uri)
        # Avro's reader takes a block that breaks off for the end of the file.
        if not self.hadoop.tail(file.uri, file.size).endswith(marker):
            raise CorruptFile(file, "is cut off: its last block is not whole", "Land it again")
        return schema


def _paths(kind: T.DataType) -> set[str]:
    return {".".join(path).lower() for path in field_paths(kind)}


def _converted(value: Column, stored: T.DataType, wanted: T.DataType) -> Column | None:
    """The value in the wanted type, with struct fields matched by name. None if it does not fit."""
    if widens(stored, wanted):
        return value.cast(relaxed(wanted))
    if isinstance(stored, T.StructType) and isinstance(wanted, T.StructType):
        parts = []
        for field in wanted:
            old = find(stored, field.name)
            part = _converted(value[old.name], old.dataType, field.dataType) if old else F.lit(None)
            if part is None:
                return None
            parts.append(part.cast(field.dataType).alias(field.name))
        return F.when(value.isNotNull(), F.struct(*parts))
    if isinstance(stored, T.ArrayType) and isinstance(wanted, T.ArrayType):
        inner = (stored.elementType, wanted.elementType)
        if _converted(value, *inner) is not None:
            return F.transform(value, lambda item: F.lit(_converted(item, *inner)))
    if isinstance(stored, T.MapType) and isinstance(wanted, T.MapType) and widens(stored.keyType, wanted.keyType):
        inner = (stored.valueType, wanted.valueType)
        if _converted(value, *inner) is not None:
            return F.transform_values(value, lambda _, item: F.lit(_converted(item, *inner))).cast(relaxed(wanted))
    return None
