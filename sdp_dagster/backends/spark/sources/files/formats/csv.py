"""CSV files. Each file's own header says which column is which."""

import csv
import io
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.schemas import find, merged
from sdp_dagster.backends.spark.sources.files.errors import UnreadableFile
from sdp_dagster.backends.spark.sources.files.formats.base import BROKEN, FILE, REST, TEXT, FileFormat, json_object
from sdp_dagster.project.diagnostics import some

_CORRUPT = "__sdp_corrupt"
_SAMPLE_ROWS = 50
_SEPARATORS = ",;\t|"


@dataclass(frozen=True)
class CsvShape:
    """What CSV files need in common to be parsed together."""

    encoding: str
    # `_c0`, `_c1` and so on, in a file without a header.
    names: tuple[str, ...]
    # The first rows of one such file.
    sample: list[list[str]] = field(compare=False)


class CsvFormat(FileFormat[CsvShape]):
    """Parses CSV files."""

    @property
    def _has_header(self) -> bool:
        return self.source.flag("header", default=self.source.schema is None)

    @property
    def _skip(self) -> int:
        return int(self.options.get("skiprows", 0))

    def shape(self, file: DataFile) -> CsvShape:
        encoding, head = self.sniff(file)
        rows = self._first_rows(head)
        if rows:
            self._check_layout(file, rows)
        if "escape" not in self.options and re.search(r'[^\W_] ?""[^\W_]|[^\W_]"""', head):
            self.report.note(
                'A file doubles quotes inside values, and Spark expects \\". Set the reader option `escape` to ".'
            )
        first = [name.strip() if self._has_header else "" for name in (rows[0] if rows else [])]
        seen = Counter(name.lower() for name in first)
        # Blank and repeated names get their position, as in Spark.
        names = (f"{n or '_c'}{i}" if not n or seen[n.lower()] > 1 else n for i, n in enumerate(first))
        return CsvShape(encoding, tuple(names), rows)

    def infer(self, groups: Mapping[CsvShape, Sequence[DataFile]], known: T.StructType | None) -> T.StructType:
        groups = {shape: files for shape, files in groups.items() if shape.names}
        schema = T.StructType()
        for shape, files in groups.items():
            so_far = known or schema
            if so_far.names and not any(find(so_far, name) for name in shape.names):
                raise _foreign_header(files[0], shape, so_far)
            schema = merged([schema, _strings(shape.names)])
        if not self.infers_types or not groups:
            return schema
        # One text of all files, in one column order, lets Spark find a type that suits them all.
        frames = []
        for shape, files in groups.items():
            at = {name.lower(): f"c{i}" for i, name in enumerate(shape.names)}
            values = (F.col(at[n.lower()]) if n.lower() in at else F.lit(None).cast("string") for n in schema.names)
            rows = self._rows(shape, files, [T.StringType()] * len(shape.names))
            frames.append(rows.where(F.col(_CORRUPT).isNull()).select(F.to_csv(F.struct(*values))))
        syntax = ("sep", "delimiter", "quote", "escape", "comment", "linesep")
        options = {key: value for key, value in self.options.items() if key not in syntax}
        typed = self.spark.read.options(**options).csv(reduce(DataFrame.union, frames), inferSchema=True).schema
        if len(typed) != len(schema):
            return schema
        return T.StructType([T.StructField(n, f.dataType) for n, f in zip(schema.names, typed, strict=True)])

    def parse(self, shape: CsvShape, files: Sequence[DataFile], schema: T.StructType) -> DataFrame:
        names = shape.names if self._has_header and shape.names else tuple(schema.names)
        positions = self._positions(shape, files[0], schema)
        kinds: list[T.DataType] = [T.StringType()] * len(names)
        for name, i in positions.items():
            kinds[i] = schema[name].dataType
        self._check_decimals(shape, names, kinds)

        # Spark flags a record with a wrong type or a wrong number of values. Only those are parsed again.
        record = F.regexp_replace(_CORRUPT, r"\A[\r\n]+|[\r\n]+\z", "")
        as_text = _strings([*(f"c{i}" for i in range(len(names))), _CORRUPT]).simpleString()
        again = F.from_csv(record, as_text, {**self.options, "columnNameOfCorruptRecord": _CORRUPT})
        rows = self._rows(shape, files, kinds).withColumn("again", again)
        placed = set(positions.values())
        rest = [
            (F.when(F.col(f"c{i}").isNull(), F.col(f"again.c{i}")) if i in placed else F.col(f"c{i}")).alias(name)
            for i, name in enumerate(names)
        ]
        values = (
            (F.col(f"c{positions[f.name]}") if f.name in positions else F.lit(None).cast(f.dataType)).alias(f.name)
            for f in schema
        )
        return rows.select(
            *values,
            FILE,
            json_object(rest).alias(REST),
            record.alias(TEXT),
            F.col(f"again.{_CORRUPT}").isNotNull().alias(BROKEN),
        )

    def may_hold(self, shape: CsvShape, name: str) -> bool:
        return name.lower() in map(str.lower, shape.names)

    def _rows(self, shape: CsvShape, files: Sequence[DataFile], kinds: Sequence[T.DataType]) -> DataFrame:
        fields = [T.StructField(f"c{i}", kind) for i, kind in enumerate(kinds)]
        # Only Spark's whole-file mode finds the line ends in UTF-16.
        wide = shape.encoding.upper().replace("-", "").startswith(("UTF16", "UTF32"))
        reader = self.spark.read.format("csv").options(
            **self.options,
            encoding=shape.encoding,
            header=self._has_header and not self._skip,
            multiLine=self.source.flag("multiLine") or wide,
            columnNameOfCorruptRecord=_CORRUPT,
        )
        rows = self.load(reader.schema(T.StructType([*fields, T.StructField(_CORRUPT, T.StringType())])), files)
        rows = rows.withColumn(FILE, F.col("_metadata"))
        if not self._skip:
            return rows
        in_file = Window.partitionBy(f"{FILE}.file_path").orderBy(f"{FILE}.file_block_start", "order")
        rows = rows.withColumn("order", F.monotonically_increasing_id())
        numbered = rows.withColumn("order", F.row_number().over(in_file))
        return numbered.where(F.col("order") > self._skip + self._has_header)

    def _first_rows(self, head: str) -> list[list[str]]:
        separator = (self.options.get("sep") or self.options.get("delimiter") or ",").replace("\\t", "\t")
        if line_end := self.options.get("linesep"):
            head = head.replace(line_end, "\n")
        comment, quote = self.options.get("comment"), self.options.get("quote", '"')
        # Python's reader takes only a separator of one character.
        lines = io.StringIO(head.replace(separator, "\x1f").replace("\0", ""), newline=None)
        content = (line for line in lines if line.strip(" \t\n") and not (comment and line.startswith(comment)))
        reader = csv.reader(content, delimiter="\x1f", quotechar=quote or "\x1e")
        rows = islice(reader, self._skip, self._skip + _SAMPLE_ROWS)
        return [[value.replace("\x1f", separator) for value in row] for row in rows]

    def _check_layout(self, file: DataFile, rows: list[list[str]]) -> None:
        """Stops a file whose every row would be misread."""
        first = rows[0]
        if first[0].lower().startswith("sep="):
            raise UnreadableFile(file, "starts with Excel's `sep=` line", "Set the reader option `skipRows: 1`")
        other = next((s for s in _SEPARATORS if all(s in row[0] for row in rows[:5])), None)
        if len(first) == 1 and other and not {"sep", "delimiter"} & self.options.keys():
            raise UnreadableFile(file, f"separates its values with {other!r}", "Set the reader option `sep`")
        filled = [sum(1 for value in row if value.strip()) for row in rows]
        if self._has_header and filled[0] <= 1 and sum(count > 1 for count in filled) > len(rows) / 2:
            raise UnreadableFile(
                file, "has a title or an empty row above its header", "Set the reader option `skipRows`"
            )

    def _positions(self, shape: CsvShape, file: DataFile, schema: T.StructType) -> dict[str, int]:
        in_order = {name: i for i, name in enumerate(schema.names)}
        if not shape.names:
            return in_order
        if not self._has_header:
            if {value.strip().lower() for value in shape.sample[0]} >= {n.lower() for n in schema.names}:
                self.report.note("A file's header was read as a row. Set the reader option `header: true`.")
            return in_order
        positions = self.match(shape.names, schema)
        if not self.rescues:
            # Spark would go by position here, and DDL files rely on that to tidy or replace a header.
            free = {_letters(name): i for i, name in enumerate(shape.names) if i not in positions.values()}
            positions |= {n: free.pop(_letters(n)) for n in schema.names if n not in positions and _letters(n) in free}
            if not positions and len(shape.names) == len(schema):
                self.report.note(
                    f"The header of {file.name} has none of the schema's names, so it is read by position."
                )
                return in_order
        missing = [name for name in schema.names if name not in positions]
        if not positions:
            raise _foreign_header(file, shape, schema)
        if missing:
            self.report.note(f"The header of {file.name} lacks {some(missing)}, so its rows have NULL there.")
        return positions

    def _check_decimals(self, shape: CsvShape, names: Sequence[str], kinds: Sequence[T.DataType]) -> None:
        for row in shape.sample if "locale" not in self.options else ():
            for name, kind, value in zip(names, kinds, row, strict=False):
                if isinstance(kind, T.DecimalType) and re.fullmatch(r"-?[\d.]+,(\d\d?|\d{4,})", value):
                    self.report.note(
                        f"{name} has decimal commas, which Spark drops: 12,50 becomes 1250. "
                        "Set the reader option `locale`, for example to de-DE, and run a full refresh."
                    )


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _strings(names: Sequence[str]) -> T.StructType:
    return T.StructType([T.StructField(name, T.StringType()) for name in names])


def _foreign_header(file: DataFile, shape: CsvShape, schema: T.StructType) -> UnreadableFile:
    if any(find(schema, name) for name in shape.names):
        fix = "Set the reader option `readerCaseSensitive: false`"
        return UnreadableFile(file, "has its header in another letter case than the table", fix)
    return UnreadableFile(
        file,
        f"has a header of {len(shape.names)} names, and none is a column of the table ({some(schema.names)})",
        "Check the reader options `header`, `sep` and `skipRows`",
    )
