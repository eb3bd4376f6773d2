"""Parses JSON files from their text, so that whatever does not fit the schema is still at hand."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.csv_layout.layout import needs
from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.schemas import leaf_types, merged
from sdp_dagster.backends.spark.sources.files.errors import UnreadableFile
from sdp_dagster.backends.spark.sources.files.formats.base import (
    BROKEN,
    FILE,
    REST,
    TEXT,
    file_at,
    json_object,
    remarks,
)
from sdp_dagster.backends.spark.sources.files.formats.json import written
from sdp_dagster.backends.spark.sources.files.formats.json.clean_lines import plain_line
from sdp_dagster.backends.spark.sources.files.formats.text_files import Head, TextFiles

_OBJECT = "map<string,variant>"
_CORRUPT = "__sdp_corrupt"
_SPREAD = "spreads JSON over several lines"
_IN_A_ROW = (
    "JSON values that follow one another are all read here. Databricks reads only the first of a line, "
    "or with `multiLine` of a file: write one a line, or put them in an array."
)


@dataclass(frozen=True)
class JsonShape:
    """What JSON files need in common to be parsed together."""

    encoding: str
    # Whether a file is parsed whole, and not line by line.
    whole: bool


class JsonFormat(TextFiles[JsonShape]):
    """Parses JSON files."""

    broken_cause = "are not one JSON object"

    def shape(self, file: DataFile) -> JsonShape:
        head, whole = self.head(file), self.source.flag("multiLine")
        if not whole and _is_spread(head):
            if self.source.option("multiLine") is not None:
                raise UnreadableFile(file, _SPREAD, "Set the reader option `multiLine: true`")
            if head.text.strip("[] \t\r\n"):
                self.warn(file, _SPREAD, needs("multiLine: true"))
            whole = True
        return JsonShape(head.encoding, whole)

    def refuse_misread(self, shape: JsonShape, files: Sequence[DataFile]) -> None:
        self.refuse_other_encoding(shape.encoding, files)
        if shape.whole and not self.source.flag("multiLine"):
            # All its records would be lost in one malformed one, on a guess of ours.
            parsed = self._from(F.concat(F.lit('{"v":'), "value", F.lit("\n}")), "v string")["v"]
            broken = self._values(self._lines(shape, files)).where(parsed.isNull())
            for (path,) in broken.select(f"{FILE}.file_path").take(1):
                fix = "Look for a comma after a last item, a comment, or an end that is cut off"
                raise UnreadableFile(file_at(path, files), f"{_SPREAD}, and does not parse", fix)
        elif not shape.whole:
            text = F.trim("text")
            ends = (
                self._lines(shape, files)
                .groupBy(f"{FILE}.file_path")
                .agg(
                    (F.bool_or(text.isin("{", "[", "[{")) & F.bool_or(text.isin("}", "},", "]", "}]"))).alias("spread")
                )
            )
            for path, _ in ends.where("spread").take(1):
                raise UnreadableFile(file_at(path, files), f"also {_SPREAD}", "Set the reader option `multiLine: true`")

    def infer(self, groups: Mapping[JsonShape, Sequence[DataFile]], known: T.StructType | None) -> T.StructType:
        lines = reduce(DataFrame.union, (self._lines(*group) for group in groups.items()))
        records = self._records(lines)
        whole = records.where(F.col("fields").isNotNull()).select("record")
        schema = self.spark.read.options(**self.options, mode="DROPMALFORMED").json(whole).schema
        if not schema.names and not known:
            # It would wait for more files for ever.
            for group in groups.items():
                self.refuse_misread(*group)
            for path, record in (
                records.where("fields IS NULL").select(f"{FILE}.file_path", F.left("record", F.lit(60))).take(1)
            ):
                file = file_at(path, [file for files in groups.values() for file in files])
                self.warn(file, f"has no JSON object, but {record!r}", "Check its syntax, and `cloudFiles.format`.")
        if not self.infers_types:
            schema = T.StructType([T.StructField(name, T.StringType()) for name in schema.names])
        return merged([schema])

    def may_hold(self, shape: JsonShape, name: str) -> bool:
        return not self.variant_column

    def parse(self, shape: JsonShape, files: Sequence[DataFile], schema: T.StructType) -> DataFrame:
        """Most lines are one object that fits the schema, and need one parse. The others are put off."""
        if self.variant_column:
            return self._as_variants(self._lines(shape, files), schema.names[0])
        lines = self._lines(shape, files).withColumnRenamed("text", "record")
        rows = self._typed(lines, F.col("record").rlike(plain_line(schema, self.values.json_pattern)), schema)
        clean = F.col("typed").isNotNull() & F.col("typed")[_CORRUPT].isNull()
        return rows.select(
            *(F.col("typed")[name].alias(name) for name in schema.names),
            FILE,
            F.lit(None).cast("string").alias(REST),
            F.when(~clean, F.col("record")).alias(TEXT),
            F.when(clean, False).alias(BROKEN),
        )

    def parse_put_off(self, rows: DataFrame, schema: T.StructType) -> DataFrame:
        records = self._records(rows.select(FILE, F.col(TEXT).alias("text")))
        fields, typed, checked = F.col("fields"), F.col("typed"), F.col("checked")
        if not self.source.flag("readerCaseSensitive", default=True):
            records = self._recased(records, schema.names)
        parsed = self._typed(records, fields.isNotNull(), schema)
        is_misfit, pattern = typed[_CORRUPT].isNotNull(), self.values.json_pattern
        if any(map(pattern, leaf_types(schema).values())):

            def unless_guessed(value: Column, text: Column, kind: T.DataType) -> Column:
                return F.when(F.translate(text, "'", '"').rlike(rf"\A(?:{pattern(kind)})\z"), value)

            sure = written.revised(typed, F.col("record"), _with_corrupt(schema), pattern, unless_guessed)
            parsed, is_misfit = parsed.withColumn("checked", sure), is_misfit | (F.to_json(checked) != F.to_json(typed))
        else:
            parsed = parsed.withColumn("checked", typed)
        rest = F.when(fields.isNotNull(), F.to_json(_leftovers(fields, checked, schema)))
        return parsed.select(
            *(checked[name].alias(name) for name in schema.names),
            FILE,
            F.nullif(rest, F.lit("{}")).alias(REST),
            F.when(fields.isNull() | is_misfit, F.col("record")).alias(TEXT),
            fields.isNull().alias(BROKEN),
            remarks({_IN_A_ROW: F.col("follows")}),
        )

    def _as_variants(self, lines: DataFrame, name: str) -> DataFrame:
        """As in Spark, an array is one value."""
        rows = self._values(lines).withColumn("variant", F.try_parse_json("value"))
        broken = F.col("variant").isNull()
        return rows.select(
            F.col("variant").alias(name),
            FILE,
            json_object([]).alias(REST),
            F.when(broken, F.col("value")).alias(TEXT),
            broken.alias(BROKEN),
            remarks({_IN_A_ROW: F.col("follows")}),
        )

    def _typed(self, records: DataFrame, wanted: Column, schema: T.StructType) -> DataFrame:
        """Parses each wanted `record` into `typed`."""
        record, typed, kind = F.col("record"), F.col("typed"), _with_corrupt(schema)
        rows = records.withColumn("typed", F.when(wanted, self._from(record, kind)))
        if (is_rewritten := written.may_be_rewritten(typed, schema)) is None:
            return rows

        def as_written(value: Column, text: Column, _: T.DataType) -> Column:
            return F.when(value.isNull() | F.left(text, F.lit(1)).isin('"', "'"), value).otherwise(text)

        exact = written.revised(typed, record, kind, lambda leaf: isinstance(leaf, T.StringType), as_written)
        return rows.withColumn("typed", F.when(is_rewritten, exact).otherwise(typed))

    def _from(self, text: Column, schema: T.StructType | str) -> Column:
        return F.from_json(text, schema, {**self.options, "columnNameOfCorruptRecord": _CORRUPT})

    def _lines(self, shape: JsonShape, files: Sequence[DataFile]) -> DataFrame:
        return self.lines(shape.encoding, files, shape.whole).where(F.col("text") != "")

    def _values(self, lines: DataFrame) -> DataFrame:
        """A row per `value` of each text, and whether it `follows` another."""
        text = F.btrim("text", F.lit("\ufeff \t\r\n"))
        # Looking for a second value costs more than ruling one out.
        several = F.when(text.rlike(r"[}\]]\s*+[{\[]"), written.in_a_row(text))
        values = F.posexplode(F.when(text != "", F.coalesce(several, F.array(text)))).alias("at", "value")
        return lines.select(FILE, values).withColumn("follows", F.col("at") > 0)

    def _records(self, lines: DataFrame) -> DataFrame:
        """A row per `record`, with its `fields` if it is one JSON object."""
        value = F.col("value")

        def items(parsed: Column) -> Column:
            exact = written.let(written.parts(value), lambda found: F.when(F.size(found) == F.size(parsed), found))
            return F.when(parsed.isNotNull(), F.coalesce(exact, F.transform(parsed, lambda v: F.nvl(v, F.lit("null")))))

        array = self._from(F.concat(F.lit('{"items":'), value, F.lit("\n}")), "items array<string>")["items"]
        split = F.coalesce(F.when(value.startswith("["), written.let(array, items)), F.array(value))
        records = self._values(lines).select(FILE, "follows", F.explode(split).alias("record"))
        # In brackets, text after the object is an error. Bare, Spark would drop it unseen.
        objects = self._from(F.concat(F.lit("["), F.col("record"), F.lit("\n]")), f"array<{_OBJECT}>")
        rows = records.withColumn("objects", objects)
        return rows.withColumn("fields", F.when(F.size("objects") == 1, F.get("objects", 0)))

    def _recased(self, records: DataFrame, names: list[str]) -> DataFrame:
        """Spells top-level keys as the schema does."""
        spellings = F.create_map(*(F.lit(text) for name in names for text in (name.lower(), name)))
        fields = F.col("fields")

        def key(name: Column) -> Column:
            known = F.try_element_at(spellings, F.lower(name))
            return F.when(~F.map_contains_key(fields, known), known).otherwise(name)

        def member(pair: Column) -> Column:
            return F.concat(F.btrim(F.to_json(F.array(key(pair["key"]))), F.lit("[]")), F.lit(":"), pair["value"])

        found = F.transform(written.members(F.col("record")), member)
        record = written.let(found, lambda texts: F.when(F.size(texts) >= F.size(fields), F.array_join(texts, ",")))
        return records.withColumns(
            {
                "record": F.coalesce(F.when(fields.isNotNull(), F.concat(F.lit("{"), record, F.lit("}"))), "record"),
                "fields": F.transform_keys(fields, lambda name, _: key(name)),
            }
        )


def _with_corrupt(schema: T.StructType) -> T.StructType:
    return T.StructType([*schema, T.StructField(_CORRUPT, T.StringType())])


def _is_spread(head: Head) -> bool:
    """Whether a value goes on in the next line. A line that merely breaks off is a malformed record."""
    text, decoder = head.text.replace("\r", "\n").strip(), json.JSONDecoder()
    if text.split("\n", 1)[0].replace(" ", "") in ("{", "[", "[{"):
        return "\n" in text
    at, is_spread = 0, False
    while text[at : at + 1] in ("{", "["):
        try:
            end = decoder.raw_decode(text, at)[1]
        except json.JSONDecodeError as error:
            # The head ends inside this value, more than a line after its start.
            return head.is_cut and (is_spread or text.count("\n", at) > 2) and "\n" not in text[error.pos :]
        except RecursionError:
            break
        is_spread |= "\n" in text[at:end]
        at = next((i for i in range(end, len(text)) if not text[i].isspace()), len(text))
        if not is_spread and "\n" in text[end:at] and head.is_cut:
            break
    return is_spread and at == len(text)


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
