"""Parquet, Avro and ORC files, whose stored types may differ from file to file."""

import re
from collections.abc import Iterator, Mapping, Sequence

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.errors import describe
from sdp_dagster.backends.spark.schemas import field_paths, find, merged, relaxed, retyped, widens
from sdp_dagster.backends.spark.sources.files.errors import CorruptFile, UnreadableFile
from sdp_dagster.backends.spark.sources.files.formats.base import FILE, FileFormat, well_formed
from sdp_runtime.flows.transform import column


class TypedFormat(FileFormat[str]):
    """Reads files that store their schema. Those with one schema are read together."""

    def infer(self, groups: Mapping[str, Sequence[DataFile]], known: T.StructType | None) -> T.StructType:
        schema = merged(self._rows(shape, files[:1]).drop(FILE).schema for shape, files in groups.items())
        # A column that has had only NULL has no type yet, and a table needs one.
        return retyped(schema, lambda kind: T.StringType() if isinstance(kind, T.NullType) else kind)

    def parse(self, shape: str, files: Sequence[DataFile], schema: T.StructType) -> DataFrame:
        rows = self._rows(shape, files)
        stored = rows.schema.fields[:-1]
        rows = rows.toDF(*(f"c{i}" for i in range(len(stored))), FILE)
        positions = self.match([f.name for f in stored], schema)
        values, whole = [], set()
        for field in schema:
            i = positions.get(field.name)
            value = None if i is None else _converted(F.col(f"c{i}"), stored[i].dataType, field.dataType)
            # pandas gives a column of nothing but NULL any type.
            if i is not None and value is None and not self.rescues and not rows.where(f"c{i} IS NOT NULL").isEmpty():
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

    def _rows(self, shape: str, files: Sequence[DataFile]) -> DataFrame:
        """The stored columns, and FILE."""
        try:
            rows = self.load(self.spark.read.format(self.source.data_format or "").options(**self.options), files)
            return rows.select("*", rows.metadataColumn("_metadata").alias(FILE))
        except (PySparkException, Py4JJavaError) as error:
            raise UnreadableFile(files[0], f"cannot be read: {describe(error).rstrip('.')}") from error


class ParquetFormat(TypedFormat):
    """Reads Parquet files."""

    def shape(self, file: DataFile) -> str:
        return self.hadoop.parquet_schema(file.uri)

    def _rows(self, shape: str, files: Sequence[DataFile]) -> DataFrame:
        if time := re.search(r"int\d+ (.+) \(TIME\(", shape):
            raise UnreadableFile(files[0], f"stores {time[1]} as a time of day, which Delta lacks", "Write it as text")
        if "TIMESTAMP(NANOS" not in shape:
            return super()._rows(shape, files)
        effect = "They are cut to microseconds here. Databricks needs them written so (coerce_timestamps='us')."
        self.warn(files[0], "has timestamps in nanoseconds", effect)
        # Spark has only numbers for them. The session is this table's own.
        self.spark.conf.set("spark.sql.legacy.parquet.nanosAsLong", "true")
        rows = super()._rows(shape, files)
        # A line for each stored value, in the order in which the types below are met.
        leaves = (line for line in shape.splitlines() if line.endswith(";"))
        fields = rows.schema.fields[:-1]
        return rows.select(*(_in_micros(column(f.name), f.dataType, leaves).alias(f.name) for f in fields), FILE)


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


def _in_micros(value: Column, kind: T.DataType, leaves: Iterator[str]) -> Column:
    if isinstance(kind, T.StructType):
        parts = [_in_micros(value[f.name], f.dataType, leaves).alias(f.name) for f in kind]
        return F.when(value.isNotNull(), F.struct(*parts))
    if isinstance(kind, T.ArrayType):
        item = kind.elementType
        return F.transform(value, lambda each: _in_micros(each, item, leaves))
    if isinstance(kind, T.MapType):
        entry = T.StructType().add("key", kind.keyType).add("value", kind.valueType)
        return F.map_from_entries(_in_micros(F.map_entries(value), T.ArrayType(entry), leaves))
    if "TIMESTAMP(NANOS" not in (stored := next(leaves)):
        return value
    micros = F.call_function("div", value - F.pmod(value, F.lit(1000)), F.lit(1000))
    epoch = F.expr("TIMESTAMP_NTZ '1970-01-01 00:00:00'")
    return F.timestamp_micros(micros) if "NANOS,true" in stored else epoch + F.expr("INTERVAL 1 MICROSECOND") * micros


def _paths(kind: T.DataType) -> set[str]:
    return {".".join(path).lower() for path in field_paths(kind)}


def _converted(value: Column, stored: T.DataType, wanted: T.DataType) -> Column | None:
    """The value in the wanted type, with struct fields matched by name. None if it does not fit."""
    # A time without a zone is one in the project's zone, as it is in a CSV file.
    if widens(stored, wanted) or (isinstance(stored, T.TimestampNTZType) and isinstance(wanted, T.TimestampType)):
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
