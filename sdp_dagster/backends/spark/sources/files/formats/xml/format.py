"""XML files. Each element named by `rowTag` is a record."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from xml.parsers import expat

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.csv_layout.layout import needs
from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.schemas import find, merged
from sdp_dagster.backends.spark.sources.files.compression import is_compressed
from sdp_dagster.backends.spark.sources.files.errors import CorruptFile, UnreadableFile
from sdp_dagster.backends.spark.sources.files.formats.base import BROKEN, FILE, REST, TEXT, json_object
from sdp_dagster.backends.spark.sources.files.formats.text_files import TextFiles
from sdp_dagster.backends.spark.sources.files.formats.xml.elements import XmlValues
from sdp_dagster.backends.spark.sources.files.hadoop import HEAD_BYTES
from sdp_dagster.encoding import text_of
from sdp_dagster.project.diagnostics import some
from sdp_runtime.flows.transform import column

_CORRUPT, _RECORD, _POSITION = "__sdp_corrupt", "__sdp_record", "__sdp_position"
_SECOND_ROOT = expat.errors.codes[expat.errors.XML_ERROR_JUNK_AFTER_DOC_ELEMENT]
# They have done their work once a record is a variant.
_FOR_FILES = ("rowtag", "rowvalidationxsdpath", "nullvalue")


class XmlFormat(TextFiles[str]):
    """Parses XML files. Those of one encoding are parsed together."""

    broken_cause = "have a syntax error, after which their XML file is not read"

    @property
    def _tag(self) -> str:
        return self.options["rowtag"]

    @property
    def _values(self) -> XmlValues:
        return XmlValues(self.options, self.case_sensitive, self.values)

    def shape(self, file: DataFile) -> str:
        start = self.head(file)
        encoding, head = start.encoding, start.text
        if head.strip() and not head.lstrip().startswith("<"):
            raise CorruptFile(file, "is not XML", "Set `cloudFiles.format` or `pathGlobFilter`")
        names = _element_names(file, head)
        if names and not is_compressed(file):
            self._check_end(file, next(iter(names)))
        if names:
            self._check_tag(file, encoding, names)
        return encoding

    def own_encoding(self, file: DataFile, head: bytes) -> str | None:
        declared = re.match(
            rb"""<\?xml[^>]*encoding=["']((?:ISO-8859|windows)-\d+|Shift_JIS)["']""", head, re.IGNORECASE
        )
        # Editors save UTF-8 under whatever the declaration says.
        if not declared or (not head.isascii() and text_of(head, "UTF-8", is_cut=True)):
            return None
        if not head.isascii() or len(head) == HEAD_BYTES:
            self.warn(file, "declares its encoding", needs(f"encoding: {declared[1].decode()}"))
        return declared[1].decode()

    def refuse_misread(self, shape: str, files: Sequence[DataFile]) -> None:
        self.refuse_other_encoding(shape, files)

    def may_hold(self, shape: str, name: str) -> bool:
        return not self.variant_column

    def infer(self, groups: Mapping[str, Sequence[DataFile]], known: T.StructType | None) -> T.StructType:
        records = reduce(DataFrame.union, (self._records(*group) for group in groups.items()))
        record = F.col(_RECORD)
        records = records.where(record.isNotNull() & ~F.is_variant_null(record))
        if not self.infers_types:
            names = records.select(F.explode(F.map_keys(self._values.members(record)))).distinct().collect()
            return merged([T.StructType([T.StructField(name, T.StringType()) for (name,) in sorted(names)])])
        options = {key: value for key, value in self.options.items() if key not in _FOR_FILES}
        reader = self.spark.read.options(**options, rowTag="record", mode="DROPMALFORMED")
        schema = _repeated_like(reader.xml(records.select(self._values.markup(record, "record"))).schema, known)
        assert isinstance(schema, T.StructType)
        return merged([schema])

    def parse(self, shape: str, files: Sequence[DataFile], schema: T.StructType) -> DataFrame:
        if self.variant_column:
            rows = self._rows(shape, files, schema, singleVariantColumn=schema.names[0], inferSchema="true")
            facts = (
                json_object([]).alias(REST),
                F.col(_CORRUPT).alias(TEXT),
                F.col(_CORRUPT).isNotNull().alias(BROKEN),
            )
            return rows.select(column(schema.names[0]), FILE, *facts)
        values, records = self._values, self._records(shape, files)
        # A variant forgets the order of an element's children, which its text has to keep.
        texts = T.StructType([f for f in schema if isinstance(f.dataType, T.StringType)])
        if texts.names:
            as_text = self._rows(shape, files, texts).select(FILE, F.struct(*map(column, texts.names)).alias("texts"))
            records = _numbered(records).join(_numbered(as_text).drop(FILE), _POSITION, "left")
        members = F.col("members")

        def value(field: T.StructField) -> Column:
            element = values.member(members, field.name)
            if field.name in texts.names:
                return F.when(element.isNotNull(), F.col("texts")[field.name]).alias(field.name)
            return values.typed(element, field.dataType).alias(field.name)

        parsed = records.withColumn("members", values.members(F.col(_RECORD)))
        parsed = parsed.withColumn("typed", F.struct(*map(value, schema)))
        typed, text = F.col("typed"), F.col(_CORRUPT)
        if not self.rescues:
            misfit = F.size(values.leftovers(members, typed, schema, strangers=False)) > 0
            text = F.coalesce(text, F.when(misfit, values.markup(F.col(_RECORD), self._tag)))
        rest = F.to_json(values.leftovers(members, typed, schema, strangers=True))
        return parsed.select(
            *(typed[name].alias(name) for name in schema.names),
            FILE,
            F.nullif(rest, F.lit("{}")).alias(REST),
            text.alias(TEXT),
            F.col(_CORRUPT).isNotNull().alias(BROKEN),
        )

    def _records(self, encoding: str, files: Sequence[DataFile]) -> DataFrame:
        """Each record as a variant in which every value is text."""
        schema = T.StructType([T.StructField(_RECORD, T.VariantType())])
        return self._rows(encoding, files, schema, singleVariantColumn=_RECORD)

    def _rows(self, encoding: str, files: Sequence[DataFile], schema: T.StructType, **options: str) -> DataFrame:
        reader = self.spark.read.format("xml").options(
            **self.options,
            **({"inferSchema": "false"} | options),
            encoding=encoding,
            columnNameOfCorruptRecord=_CORRUPT,
        )
        rows = self.load(reader.schema(T.StructType([*schema, T.StructField(_CORRUPT, T.StringType())])), files)
        return rows.withColumn(FILE, rows.metadataColumn("_metadata"))

    def _check_tag(self, file: DataFile, encoding: str, names: Counter[str]) -> None:
        """With the wrong `rowTag` a file would count as read, and give no rows."""
        seen = [_local(name) if self.source.flag("ignoreNamespace") else name for name in names]
        if self._tag in seen or not self._records(encoding, [file]).isEmpty():
            return
        if max(names.values()) > 1 or any(_local(name).lower() == _local(self._tag).lower() for name in seen):
            cause = f"has no element <{self._tag}>. It has: {some(seen)}"
            raise UnreadableFile(file, cause, "Set the reader option `rowTag`")
        # A day without records, or a file of another kind.
        tell = self.report.warn if len(names) > 1 else self.report.note
        tell(f"{file.name} has no element <{self._tag}>, so it gave no rows.")

    def _check_end(self, file: DataFile, root: str) -> None:
        """Spark takes a file that breaks off between two records for a whole one."""
        # Without its zero bytes, UTF-16 spells an ASCII name as UTF-8 does.
        tail = self.hadoop.tail(file.uri, file.size).replace(b"\0", b"")
        if root.isascii() and f"</{root}".encode() not in tail:
            start = tail.find(f"<{root}".encode())
            if start < 0 or not tail[start:].partition(b">")[0].endswith(b"/"):
                raise CorruptFile(file, f"is cut off: it ends before </{root}>", "Land it again")


def _element_names(file: DataFile, head: str) -> Counter[str]:
    """Those at the start of a file, the root first."""
    names: Counter[str] = Counter()
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda name, _: names.update([name])
    try:
        parser.Parse(head, False)
    except expat.ExpatError as error:
        if error.code == _SECOND_ROOT:
            raise UnreadableFile(file, "has more than one root element", "Put one element around them") from error
        # Spark reports any other as a malformed record.
    return names


def _local(name: str) -> str:
    return name.rpartition(":")[2]


def _numbered(rows: DataFrame) -> DataFrame:
    path = F.col(f"{FILE}.file_path")
    in_file = Window.partitionBy(path).orderBy(_POSITION)
    rows = rows.withColumn(_POSITION, F.monotonically_increasing_id())
    return rows.withColumn(_POSITION, F.struct(path, F.row_number().over(in_file)))


def _repeated_like(kind: T.DataType, known: T.DataType | None) -> T.DataType:
    """An element that is known to repeat is an array, even where these files have it once."""
    if isinstance(known, T.ArrayType):
        return T.ArrayType(
            _repeated_like(kind.elementType if isinstance(kind, T.ArrayType) else kind, known.elementType)
        )
    if isinstance(kind, T.StructType) and isinstance(known, T.StructType):
        pairs = ((field, find(known, field.name)) for field in kind)
        return T.StructType(
            [T.StructField(f.name, _repeated_like(f.dataType, old.dataType if old else None)) for f, old in pairs]
        )
    return kind
