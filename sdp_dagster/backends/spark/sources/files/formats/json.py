"""JSON files, parsed from text so that whatever does not fit the schema is still at hand."""

import json
from collections.abc import Mapping, Sequence
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.schemas import merged
from sdp_dagster.backends.spark.sources.files.errors import UnreadableFile
from sdp_dagster.backends.spark.sources.files.formats.base import BROKEN, FILE, REST, TEXT, FileFormat
from sdp_dagster.backends.spark.sources.files.formats.clean_lines import plain_line

_OBJECT = "map<string,variant>"
_CORRUPT = "__sdp_corrupt"
# Unlike Spark's file reader, from_json passes a number through a double when it makes text of it:
# 12.50 becomes 12.5, and long ones lose digits. So such numbers travel as marked strings.
_FRACTION = (
    r"""(?s)\G((?:[^"'\d-]++|"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|-?\d++(?![.eE])|-(?!\d))*+)"""
    r"(-?\d[\d.eE+-]*+)"
)


def _marked(text: Column) -> Column:
    return F.regexp_replace(text, _FRACTION, '$1"\ufdd0$2\ufdd1"')


def _unmarked(text: Column) -> Column:
    return F.regexp_replace(text, '"?\ufdd0([^\ufdd1]*)\ufdd1"?', "$1")


class JsonFormat(FileFormat[str]):
    """Parses JSON files. Those of one encoding are parsed together."""

    def shape(self, file: DataFile) -> str:
        encoding, head = self.sniff(file)
        lines = [line.strip() for line in head.replace("\r", "\n").split("\n") if line.strip()][:2]
        if self.source.flag("multiLine"):
            if len(lines) == 2 and _is_json(lines[0]) and lines[1].startswith("{"):
                raise UnreadableFile(file, "has one JSON value per line", "Remove the option `multiLine`")
        elif lines and lines[0].replace(" ", "") in ("{", "[", "[{"):
            raise UnreadableFile(file, "spreads JSON over several lines", "Set the option `multiLine: true`")
        return encoding

    def infer(self, groups: Mapping[str, Sequence[DataFile]], known: T.StructType | None) -> T.StructType:
        lines = reduce(DataFrame.union, (self._lines(*group) for group in groups.items()))
        whole = self._records(lines).where(F.col("fields").isNotNull()).select("record")
        schema = self.spark.read.options(**self.options, mode="DROPMALFORMED").json(whole).schema
        if not self.infers_types:
            schema = T.StructType([T.StructField(name, T.StringType()) for name in schema.names])
        return merged([schema])

    def parse(self, shape: str, files: Sequence[DataFile], schema: T.StructType) -> DataFrame:
        """Most lines are one object that fits the schema, and need one parse. The others are put off."""
        lines = self._lines(shape, files).withColumnRenamed("text", "record")
        rows, values = self._typed(lines, F.col("record").rlike(plain_line(schema)), schema)
        clean = F.col("typed").isNotNull() & F.col("typed")[_CORRUPT].isNull()
        return rows.select(
            *values,
            FILE,
            F.lit(None).cast("string").alias(REST),
            F.when(~clean, F.col("record")).alias(TEXT),
            F.when(clean, False).alias(BROKEN),
        )

    def parse_put_off(self, rows: DataFrame, schema: T.StructType) -> DataFrame:
        records, fields, typed = (
            self._records(rows.select(FILE, F.col(TEXT).alias("text"))),
            F.col("fields"),
            F.col("typed"),
        )
        if not self.source.flag("readerCaseSensitive", default=True):
            records = self._recased(records, schema.names)
        parsed, values = self._typed(records, fields.isNotNull(), schema)
        rest = F.when(fields.isNotNull(), F.to_json(_leftovers(fields, typed, schema)))
        return parsed.select(
            *values,
            FILE,
            F.nullif(rest, F.lit("{}")).alias(REST),
            F.when(fields.isNull() | typed[_CORRUPT].isNotNull(), F.col("record")).alias(TEXT),
            fields.isNull().alias(BROKEN),
        )

    def _typed(self, records: DataFrame, wanted: Column, schema: T.StructType) -> tuple[DataFrame, list[Column]]:
        """Parses each wanted `record` into `typed`. Returns the rows, and the schema's columns over them."""
        record, typed = F.col("record"), F.col("typed")
        texts = T.StructType([f for f in schema if isinstance(f.dataType, T.StringType)])
        with_corrupt = T.StructType([*schema, T.StructField(_CORRUPT, T.StringType())])
        rows = records.withColumn("typed", F.when(wanted, self._from(record, with_corrupt)))
        values = {name: typed[name] for name in schema.names}
        if texts.names:
            joined = F.concat_ws(" ", *(typed[name] for name in texts.names))
            suspect = joined.contains(".") & joined.rlike(r"\d\.\d")
            rows = rows.withColumn("exact", F.when(suspect, self._from(_marked(record), texts)))
            values |= {name: F.coalesce(_unmarked(F.col("exact")[name]), typed[name]) for name in texts.names}
        return rows, [value.alias(name) for name, value in values.items()]

    def _from(self, text: Column, schema: T.StructType | str) -> Column:
        return F.from_json(text, schema, {**self.options, "columnNameOfCorruptRecord": _CORRUPT})

    def _lines(self, encoding: str, files: Sequence[DataFile]) -> DataFrame:
        return self.lines(encoding, files, whole=self.source.flag("multiLine")).where(F.col("text") != "")

    def _records(self, lines: DataFrame) -> DataFrame:
        """A row per `record`, with its `fields` if it is one JSON object."""
        text = F.btrim("text", F.lit("\ufeff \t\r\n"))

        def items(array: Column) -> Column:
            return self._from(F.concat(F.lit('{"items":'), array, F.lit("\n}")), "items array<string>")["items"]

        exact = F.transform(items(_marked(text)), lambda item: _unmarked(F.coalesce(item, F.lit("null"))))
        split = F.coalesce(F.when(text.startswith("["), F.coalesce(exact, items(text))), F.array(text))
        records = lines.select(FILE, F.explode(F.when(text != "", split)).alias("record"))
        # In brackets, text after the object is an error. Bare, Spark would drop it unseen.
        objects = self._from(F.concat(F.lit("["), F.col("record"), F.lit("\n]")), f"array<{_OBJECT}>")
        rows = records.withColumn("objects", objects)
        return rows.withColumn("fields", F.when(F.size("objects") == 1, F.get("objects", 0)))

    def _recased(self, records: DataFrame, names: list[str]) -> DataFrame:
        """Spells top-level keys as the schema does."""
        spellings = F.create_map(*(F.lit(text) for name in names for text in (name.lower(), name)))

        def respelled(fields: Column) -> Column:
            def key(name: Column, _: Column) -> Column:
                known = F.try_element_at(spellings, F.lower(name))
                return F.when(~F.map_contains_key(fields, known), known).otherwise(name)

            return F.transform_keys(fields, key)

        rows = records.withColumn("marked", self._from(_marked(F.col("record")), _OBJECT))
        record = F.when(F.col("fields").isNotNull(), _unmarked(F.to_json(respelled(F.col("marked")))))
        return rows.withColumns({"record": F.coalesce(record, F.col("record")), "fields": respelled(F.col("fields"))})


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _leftovers(fields: Column, typed: Column, schema: T.StructType) -> Column:
    """The entries of a JSON object that are not in the struct parsed from it."""

    def leftover(key: Column, value: Column) -> Column:
        cases = F.when(F.lit(False), value)
        for field in schema:
            cases = cases.when(key == field.name, _misfit(value, typed[field.name], field.dataType))
        return cases.otherwise(value)

    return F.map_filter(F.transform_values(fields, leftover), lambda _, value: value.isNotNull())


def _misfit(value: Column, typed: Column, kind: T.DataType) -> Column:
    """The part of a JSON value that its typed form lacks, or NULL."""
    lost = F.when(F.is_variant_null(value), None).when(typed.isNull(), value)
    if isinstance(kind, T.StructType):
        rest = _leftovers(value.try_cast(_OBJECT), typed, kind)
        return lost.when(F.size(rest) > 0, F.to_variant_object(rest))
    if isinstance(kind, T.ArrayType):
        parts = F.zip_with(value.try_cast("array<variant>"), typed, lambda v, t: _misfit(v, t, kind.elementType))
    elif isinstance(kind, T.MapType):
        entries = F.transform_values(
            value.try_cast(_OBJECT), lambda k, v: _misfit(v, F.try_element_at(typed, k), kind.valueType)
        )
        parts = F.map_values(entries)
    else:
        return lost
    return lost.when(F.exists(parts, lambda part: part.isNotNull()), value)
