"""Parses CSV files. Each file's own header says which column is which."""

from collections.abc import Mapping, Sequence
from functools import reduce

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.csv_layout.layout import Layout, needs
from sdp_dagster.backends.csv_layout.rows import letters
from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.schemas import find, merged
from sdp_dagster.backends.spark.sources.files.errors import UnreadableFile
from sdp_dagster.backends.spark.sources.files.formats.base import (
    BROKEN,
    FILE,
    NO_RECORD,
    REMARKS,
    REST,
    TEXT,
    any_of,
    json_object,
)
from sdp_dagster.backends.spark.sources.files.formats.csv.clean_lines import TOTALS, plain_line
from sdp_dagster.backends.spark.sources.files.formats.csv.shapes import CsvFiles, CsvShape
from sdp_dagster.backends.spark.sources.files.formats.text_files import is_wide
from sdp_dagster.backends.spark.sources.files.values import NO_CHARACTER
from sdp_dagster.project.diagnostics import some

_CORRUPT = "__sdp_corrupt"
_SYNTAX = ("sep", "delimiter", "quote", "escape", "comment", "linesep", "nullvalue")
_TOTALS = rf"\A\s*{TOTALS}\s*\z"
_THOUSANDS = r"\A *[-+]?[1-9]\d{0,2}\.\d{3} *\z"
_BARE = "Rows of bare separators are left out. On Databricks they are rows of NULL, for a drop rule to remove."
_REPEATED = "A header that comes again is left out. On Databricks it is a row, for a drop rule to remove."
_OTHER_HEADER = "A file has a second header with other columns, so the rows below it would be misread."
_TOTAL = "What looks like a row of totals is read as a record. If it is none, remove it with a drop rule."
_PADDED = (
    "Numbers and flags are read without the spaces around them. "
    "Databricks needs the reader options `ignoreLeadingWhiteSpace` and `ignoreTrailingWhiteSpace`."
)


class CsvFormat(CsvFiles):
    """Parses CSV files. Spark splits the rows, and `TextValues` types them."""

    broken_cause = "have too few or too many values"
    fatal_remarks = (_OTHER_HEADER,)

    def infer(self, groups: Mapping[CsvShape, Sequence[DataFile]], known: T.StructType | None) -> T.StructType:
        groups = {shape: files for shape, files in groups.items() if shape.layout.names}
        schema = T.StructType()
        for shape, files in groups.items():
            so_far, names = known or schema, shape.layout.names[: shape.layout.width]
            if so_far.names and not any(find(so_far, name) for name in names):
                raise _foreign_header(files[0], shape.layout, so_far)
            schema = merged([schema, _strings(names)])
        return self._with_types(schema, self.settled(groups)) if self.infers_types and groups else schema

    def _with_types(self, schema: T.StructType, groups: Mapping[CsvShape, Sequence[DataFile]]) -> T.StructType:
        # One text of all files, in one column order, lets Spark find a type that suits them all.
        frames = []
        for shape, files in groups.items():
            at = {name.lower(): f"c{i}" for i, name in enumerate(shape.layout.names)}
            values = (F.col(at[n.lower()]) if n.lower() in at else F.lit(None).cast("string") for n in schema.names)
            rows = self._rows(shape, files).where(F.col(_CORRUPT).isNull() & ~F.col(NO_RECORD))
            frames.append(rows.select(*values).toDF(*(f"c{i}" for i in range(len(schema)))))
        texts = reduce(DataFrame.union, frames)
        options = {key: value for key, value in self.options.items() if key not in _SYNTAX}
        typed = self.spark.read.options(**options).csv(texts.select(F.to_csv(F.struct("*"))), inferSchema=True).schema
        if len(typed) != len(schema):
            return schema
        # Spark also finds a type for values that it could only guess at. They stay text.
        kinds = [field.dataType for field in typed]
        unread = (_is_unread(F.col(f"c{i}"), self.values.typed(F.col(f"c{i}"), kind)) for i, kind in enumerate(kinds))
        guessed = texts.agg(*map(F.bool_or, unread)).collect()[0]
        return T.StructType(
            [T.StructField(name, T.StringType() if guessed[i] else kinds[i]) for i, name in enumerate(schema.names)]
        )

    def parse(self, shape: CsvShape, files: Sequence[DataFile], schema: T.StructType) -> DataFrame:
        if shape.escape is None:
            return self._if_clean(shape, files, schema)
        names, rows = shape.layout.names, self._rows(shape, files)
        texts = [F.col(f"c{i}") for i in range(len(names))]
        if self.variant_column:
            return self._as_variant(rows, shape.layout, schema)
        positions = self._positions(shape.layout, files[0], schema)
        kinds = {
            i: schema[n].dataType for n, i in positions.items() if not isinstance(schema[n].dataType, T.StringType)
        }
        rows = rows.withColumns({f"t{i}": self.values.typed(texts[i], kind) for i, kind in kinds.items()})
        if shape.layout.sep == ";" and "locale" not in self.options:
            # Semicolons go with decimal commas, where 1.234 is a thousand. Here it would also lose a digit.
            cents = (i for i, kind in kinds.items() if isinstance(kind, T.DecimalType) and kind.scale < 3)
            rows = rows.withColumns({f"t{i}": F.when(~texts[i].rlike(_THOUSANDS), F.col(f"t{i}")) for i in cents})
        columns = {i: name for name, i in positions.items()}
        unread = {i: _is_unread(texts[i], F.col(f"t{i}")) for i in kinds}
        strangers = {i: text.isNotNull() for i, text in enumerate(texts) if i not in columns}
        rest = [F.when(found, texts[i]).alias(columns.get(i, names[i])) for i, found in (unread | strangers).items()]
        # Spark's own parser passes over the spaces around the other types.
        strict = (i for i, kind in kinds.items() if isinstance(kind, T.IntegralType | T.DecimalType | T.BooleanType))
        padded = any_of(
            F.col(f"t{i}").isNotNull() & (texts[i].startswith(" ") | texts[i].endswith(" ")) for i in strict
        )

        def value(field: T.StructField) -> Column:
            i = positions.get(field.name)
            return F.lit(None).cast(field.dataType) if i is None else F.col(f"t{i}") if i in kinds else texts[i]

        rows = rows.withColumn("misfit", any_of(unread.values()))
        return rows.select(
            *(value(field).alias(field.name) for field in schema),
            FILE,
            F.when(any_of([F.col("misfit"), *strangers.values()]), json_object(rest)).alias(REST),
            F.coalesce(_CORRUPT, F.when(F.col("misfit"), self._written(shape, texts))).alias(TEXT),
            F.col(_CORRUPT).isNotNull().alias(BROKEN),
            F.coalesce(REMARKS, F.when(padded, _PADDED)).alias(REMARKS),
            NO_RECORD,
        )

    def _if_clean(self, shape: CsvShape, files: Sequence[DataFile], schema: T.StructType) -> DataFrame:
        """One pass and one pattern do for a large file that is clean. Any other line is put off."""
        layout, text = shape.layout, F.col("text")
        positions = self._positions(layout, files[0], schema)
        kinds = {i: schema[name].dataType for name, i in positions.items()}
        fields = [T.StructField(f"c{i}", kinds.get(i, T.StringType())) for i in range(len(layout.names))]
        record = T.StructType([*fields, *_strings([_CORRUPT])]).simpleString()
        options = {key: value for key, value in self.options.items() if key not in ("delimiter", "linesep")}
        parsed = F.from_csv(text, record, {**options, "sep": layout.sep, "columnNameOfCorruptRecord": _CORRUPT})
        # As the only value of a row, so that Spark drops the header of each file.
        reader = self.spark.read.format("csv").options(**self.options).schema("text string")
        whole_lines = {"sep": NO_CHARACTER, "quote": "", "nullValue": NO_CHARACTER, "encoding": shape.encoding}
        lines = self.load(reader.options(**whole_lines, header=bool(layout.above)), files)
        is_plain = text.rlike(plain_line(layout, kinds, self.options))
        rows = lines.select(F.when(is_plain, parsed).alias("typed"), F.col("_metadata").alias(FILE))
        typed, nothing = F.col("typed"), F.lit(None)
        return rows.select(
            *(
                (typed[f"c{positions[f.name]}"] if f.name in positions else nothing.cast(f.dataType)).alias(f.name)
                for f in schema
            ),
            FILE,
            nothing.cast("string").alias(REST),
            nothing.cast("string").alias(TEXT),
            F.when(typed.isNotNull() & typed[_CORRUPT].isNull(), False).alias(BROKEN),
        )

    def may_hold(self, shape: CsvShape, name: str) -> bool:
        return not self.variant_column and name.lower() in map(str.lower, shape.layout.names)

    def _as_variant(self, rows: DataFrame, layout: Layout, schema: T.StructType) -> DataFrame:
        names, null = layout.names[: layout.width], F.parse_json(F.lit("null"))
        values = (F.coalesce(self.values.typed(F.col(f"c{i}"), T.VariantType()), null) for i in range(len(names)))
        record = F.to_variant_object(F.struct(*map(Column.alias, values, names))) if names else null
        facts = (json_object([]).alias(REST), F.col(_CORRUPT).alias(TEXT), F.col(_CORRUPT).isNotNull().alias(BROKEN))
        return rows.select(record.alias(schema.names[0]), FILE, *facts, REMARKS, NO_RECORD)

    def _rows(self, shape: CsvShape, files: Sequence[DataFile]) -> DataFrame:
        """The values as text in c0, c1 and so on. Then the text of a row of another width, FILE, REMARKS, NO_RECORD."""
        layout = shape.layout
        names = [f"c{i}" for i in range(len(layout.names) or 1)]
        # Only Spark's whole-file mode finds the line ends in UTF-16.
        whole = shape.has_breaks or is_wide(shape.encoding)
        is_counted = layout.above > 1
        reader = self.spark.read.format("csv").options(**self.options)
        reader = reader.options(
            sep=layout.sep.replace("\\", "\\\\"),
            escape=shape.escape,
            encoding=shape.encoding,
            header=bool(layout.above) and not is_counted,
            multiLine=whole,
            # The option's own value comes later, so that a row of it is not taken for an empty one.
            nullValue=NO_CHARACTER,
            columnNameOfCorruptRecord=_CORRUPT,
        )
        # There, Spark would go by the first line end of a file, which may have two kinds.
        reader = reader.option("lineSep", "\n") if whole and shape.has_crlf else reader
        rows = self.load(reader.schema(_strings([*names, _CORRUPT])), files).withColumn(FILE, F.col("_metadata"))
        if whole:
            # An empty line of a Windows file.
            rows = rows.where(~(F.col("c0").eqNullSafe("\r") & (F.col(_CORRUPT).isNotNull() | (len(names) == 1))))
        if is_counted:
            in_file = Window.partitionBy(f"{FILE}.file_path").orderBy(f"{FILE}.file_block_start", "order")
            rows = rows.withColumn("order", F.monotonically_increasing_id())
            rows = rows.withColumn("order", F.row_number().over(in_file)).where(F.col("order") > layout.above)
        if whole:
            if shape.has_crlf:
                rows = rows.withColumns({name: F.replace(name, F.lit("\r\n"), F.lit("\n")) for name in names})
            rows = rows.withColumn(names[-1], F.when(F.col(names[-1]) != "\r", F.rtrim(names[-1], F.lit("\r"))))
        record, null = F.btrim(F.col(_CORRUPT), F.lit("\r\n")), self.options.get("nullvalue", "")
        remark = F.col(REMARKS)
        no_record = remark.isNotNull() & (remark != _TOTAL)
        return rows.withColumn(REMARKS, self._remark(layout, [F.col(name) for name in names], record)).select(
            *(F.when(F.col(name) != null, F.col(name)).alias(name) for name in names),
            F.when(F.col(_CORRUPT).isNotNull() & ~no_record, record).alias(_CORRUPT),
            FILE,
            REMARKS,
            no_record.alias(NO_RECORD),
        )

    def _remark(self, layout: Layout, texts: Sequence[Column], corrupt: Column) -> Column:
        """On a row that may be no record. Each test starts with the part that rules out most rows."""
        if len(texts) < 2:
            return F.when(F.trim(corrupt) == "", _BARE)
        has_more = F.btrim(corrupt, F.lit(f' \t"{layout.sep}')) != ""
        is_empty = texts[0].isNull() | (F.trim(texts[0]) == "")
        remark = F.when(is_empty & (F.trim(F.concat_ws("", *texts)) == "") & ~has_more.eqNullSafe(True), _BARE)
        if layout.has_header and layout.width > 1:
            # Files that were joined may have a byte order mark before each header.
            joined = F.ltrim(F.concat_ws("\n", *map(F.trim, texts[: layout.width])), F.lit("\ufeff"))
            is_header = texts[0].contains(layout.names[0]) & (joined == "\n".join(layout.names[: layout.width]))
            first, second = (F.trim(text).isin(*layout.names) for text in texts[:2])
            remark = remark.when(is_header & corrupt.isNull(), _REPEATED)
            remark = remark.when(first & second & (texts[0] != texts[1]), _OTHER_HEADER)
        return remark.when(any_of(text.isNull() for text in texts[1:]) & texts[0].rlike(_TOTALS), _TOTAL)

    def _written(self, shape: CsvShape, texts: Sequence[Column]) -> Column:
        """A row's text, but for quotes that it did not need."""
        syntax = {"sep": shape.layout.sep, "quote": self.options.get("quote", '"'), "escape": shape.escape or ""}
        spaces = dict.fromkeys(("ignoreLeadingWhiteSpace", "ignoreTrailingWhiteSpace"), "false")
        return F.to_csv(F.struct(*texts), syntax | spaces)

    def _positions(self, layout: Layout, file: DataFile, schema: T.StructType) -> dict[str, int]:
        """Where each of the schema's columns is among the file's."""
        names, in_order = layout.names, {name: i for i, name in enumerate(schema.names[: len(layout.names)])}
        if not names or not layout.has_header:
            return in_order
        positions = self.match(names, schema)
        if not positions and self.source.option("readerCaseSensitive") is None:
            positions = {field.name: i for i, name in enumerate(names) if (field := find(schema, name))}
            if positions:
                self.warn(file, "has its header in another letter case", needs("readerCaseSensitive: false"))
        if not self.rescues and self.source.schema:
            positions = self._as_spark_would(layout, file, in_order, positions, schema)
        if not positions:
            raise _foreign_header(file, layout, schema)
        if missing := [name for name in schema.names if name not in positions]:
            # Without a DDL file, columns come and go.
            tell = self.report.warn if self.source.schema else self.report.note
            tell(f"The header of {file.name} lacks {some(missing)}, so its rows have NULL there.")
        return positions

    def _as_spark_would(
        self, layout: Layout, file: DataFile, in_order: Mapping[str, int], named: dict[str, int], schema: T.StructType
    ) -> dict[str, int]:
        """With no rescue column, Spark goes by position, and DDL files rely on that to tidy or replace a header."""
        free = {letters(name): i for i, name in enumerate(layout.names) if i not in named.values()}
        named = named | {n: free.pop(letters(n)) for n in schema.names if n not in named and letters(n) in free}
        if moved := [name for name, i in named.items() if in_order.get(name) != i]:
            effect = "They are read by name here, and by position on Databricks, unless `rescuedDataColumn` is set."
            self.warn(file, f"has {some(moved)} in another place than the DDL file", effect)
        left = {n: i for n, i in in_order.items() if n not in named and i not in named.values() and i < layout.width}
        if left and (named or layout.width == len(schema)):
            pairs = some([f"{layout.names[i]} as {name}" for name, i in left.items()])
            self.warn(file, "has names that the DDL file lacks", f"They are read by position: {pairs}.")
            return named | left
        return named


def _is_unread(text: Column, typed: Column) -> Column:
    return typed.isNull() & (F.trim(text) != "")


def _strings(names: Sequence[str]) -> T.StructType:
    return T.StructType([T.StructField(name, T.StringType()) for name in names])


def _foreign_header(file: DataFile, layout: Layout, schema: T.StructType) -> UnreadableFile:
    if any(find(schema, name) for name in layout.names):
        fix = "Set the reader option `readerCaseSensitive: false`"
        return UnreadableFile(file, "has its header in another letter case than the table", fix)
    return UnreadableFile(
        file,
        f"has a header of {len(layout.names)} names, and none is a column of the table ({some(schema.names)})",
        "Check the reader options `header`, `sep` and `skipRows`",
    )
