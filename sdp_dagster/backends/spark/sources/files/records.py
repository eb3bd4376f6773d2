"""From parsed records to a source's rows, accounting for all that did not fit."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import reduce
from typing import Any

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.spark.schemas import find
from sdp_dagster.backends.spark.sources.files import partitions
from sdp_dagster.backends.spark.sources.files.findings import Findings
from sdp_dagster.backends.spark.sources.files.formats.base import (
    BROKEN,
    FILE,
    NO_RECORD,
    REMARKS,
    REST,
    TEXT,
    FileFormat,
    any_of,
    json_object,
    remarks,
)
from sdp_dagster.backends.spark.sources.files.schema import Groups, corrupt_column
from sdp_dagster.backends.spark.tables.caching import held
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable, Txn, empty_frame
from sdp_dagster.backends.spark.warehouse.erasures import is_mentioned
from sdp_dagster.backends.spark.warehouse.storage import AnyPath
from sdp_dagster.errors import EngineError
from sdp_runtime.flows.transform import column, with_file_metadata
from sdp_runtime.spec.formats.files import FILE_METADATA, rescue_column
from sdp_runtime.spec.quoting import delta_path

_BLANK, _GARBLED = "__sdp_blank", "__sdp_garbled"
_CLASH = "A folder and its file disagree on {}. The folder's value is taken; a rescue column keeps the file's."
_FILE_TYPE = f"struct<{','.join(f'{name}:{kind}' for name, kind in FILE_METADATA.items())}>"


class RowBuilder:
    """Turns parsed records into a source's rows, with rescued data and file metadata."""

    def __init__(self, files: FileFormat[Any], schema: T.StructType, partition_keys: list[str]) -> None:
        self._files = files
        self._source = source = files.source
        self._schema = schema
        self._keys = {key.lower() for key in partition_keys}
        self._rescue, self._corrupt = rescue_column(source), corrupt_column(source)
        default = "DROPMALFORMED" if source.option("badRecordsPath") else "PERMISSIVE"
        self._mode = (source.option("mode") or default).upper()
        ours = {(self._rescue or "").lower(), self._corrupt.lower()}
        # Partition columns are in the path, and the reader fills the other two.
        self._in_files = T.StructType([f for f in schema if f.name.lower() not in ours | self._keys])
        # With a rescue column, a value of the wrong type costs a record nothing.
        self._malformed = F.col(BROKEN) if self._rescue else F.col(TEXT).isNotNull()
        self._leftover = F.col(REST).isNotNull() & ~self._malformed

    def no_rows(self) -> DataFrame:
        extra = T.DataType.fromDDL(f"{FILE} {_FILE_TYPE}, {REST} string, {TEXT} string, {BROKEN} boolean")
        assert isinstance(extra, T.StructType)
        parsed = empty_frame(self._files.spark, T.StructType([*self._schema, *extra]))
        return self._rows(parsed)

    @contextmanager
    def read(self, groups: Groups, malformed_table: AnyPath, txn: Txn) -> Iterator[DataFrame]:
        if not groups:
            yield self.no_rows()
            return
        with ExitStack() as stack:
            parsed = stack.enter_context(held(reduce(DataFrame.union, (self._parse(*g) for g in groups.items()))))
            counts = self._count(parsed)
            if counts.put_off and (settled := self._files.settled(groups)) != groups:
                parsed.unpersist()
                groups = settled
                parsed = stack.enter_context(held(reduce(DataFrame.union, (self._parse(*g) for g in groups.items()))))
                counts = self._count(parsed)
            elif counts.put_off:
                wanted, put_off = self._wanted(next(iter(groups))), F.col(BROKEN).isNull()
                late = self._completed(self._files.parse_put_off(parsed.where(put_off), wanted), wanted)
                parsed = parsed.where(~put_off).union(stack.enter_context(held(late)))
                counts = self._count(parsed)
            for shape, files in groups.items() if counts.garbled or counts.broken else ():
                self._files.refuse_misread(shape, files)
            self._warn(counts, parsed)
            self._files.report.stop_if_strict()
            yield self._rows(parsed.where(~F.col(NO_RECORD)) if counts.remarks else parsed)
            self._keep_malformed(counts, parsed, malformed_table, txn)

    def _wanted(self, shape: Any) -> T.StructType:
        # A file may repeat its partition columns, and then they are no strangers.
        names = {*self._in_files.names}
        names |= {n for n in self._schema.names if n.lower() in self._keys and self._files.may_hold(shape, n)}
        return T.StructType([f for f in self._schema if f.name in names])

    def _parse(self, shape: Any, files: Any) -> DataFrame:
        wanted = self._wanted(shape)
        return self._completed(self._files.parse(shape, files, wanted), wanted)

    def _completed(self, parsed: DataFrame, wanted: T.StructType) -> DataFrame:
        """With all of the schema's columns."""
        values, lost, clashes = [], [], {}
        for field in self._schema:
            value = column(field.name) if field.name in wanted.names else F.lit(None).cast(field.dataType)
            if field.name.lower() in self._keys:
                text = partitions.text_of(field.name, F.col(f"{FILE}.file_path"))
                typed = self._files.values.in_path(text, field.dataType)
                clashes[_CLASH.format(field.name)] = typed != value
                lost.append(F.when(typed.isNull(), text).when(typed != value, value.cast("string")).alias(field.name))
                value = F.coalesce(typed, value)
            values.append(value.alias(field.name))
        noted = F.col(REMARKS) if REMARKS in parsed.columns else F.lit(None).cast("string")
        noted = F.coalesce(remarks(clashes), noted) if clashes else noted
        no_record = F.col(NO_RECORD) if NO_RECORD in parsed.columns else F.lit(False)
        file = F.struct(*(F.col(FILE)[name].alias(name) for name in FILE_METADATA))
        if self._source.metadata is None and not lost:
            # It would be cached with every row, and is larger than most.
            file = F.when(F.col(REST).isNotNull() | F.col(TEXT).isNotNull() | noted.isNotNull(), file)
        rest = F.when(~no_record, _joined(F.col(REST), json_object(lost)))
        # Here, so that counting them does not read every cached column again.
        names = self._in_files.names
        texts = [column(f.name) for f in self._in_files if isinstance(f.dataType, T.StringType)]
        blank = ~any_of([*(column(name).isNotNull() for name in names), rest.isNotNull(), no_record])
        garbled = any_of(text.contains("\ufffd") for text in texts)
        return parsed.select(
            *values,
            file.alias(FILE),
            rest.alias(REST),
            F.when(~no_record, F.col(TEXT)).alias(TEXT),
            BROKEN,
            noted.alias(REMARKS),
            no_record.alias(NO_RECORD),
            blank.alias(_BLANK),
            garbled.alias(_GARBLED),
        )

    def _rows(self, parsed: DataFrame) -> DataFrame:
        if self._mode == "DROPMALFORMED":
            parsed = parsed.where(~self._malformed)
        filled: dict[str, Column] = {}
        if find(self._schema, self._corrupt) or self._source.option("columnNameOfCorruptRecord"):
            filled[self._corrupt] = F.when(self._malformed, F.col(TEXT))
        if self._rescue:
            path = json_object([F.col(f"{FILE}.file_path").alias("_file_path")])
            filled[self._rescue] = F.when(F.col(REST).isNotNull(), _joined(F.col(REST), path))
        commented = (column(f.name).alias(f.name, metadata=f.metadata) for f in self._schema)
        rows = parsed.select(*commented, FILE, REST, TEXT, BROKEN).withColumns(filled)
        if self._source.metadata is None:
            return rows.drop(FILE, REST, TEXT, BROKEN)
        if not find(self._schema, "_metadata"):
            rows = rows.withColumn("_metadata", F.col(FILE))
        return with_file_metadata(rows.drop(FILE, REST, TEXT, BROKEN), self._source.metadata)

    def _count(self, parsed: DataFrame) -> Row:
        return parsed.agg(
            F.count_if(F.col(BROKEN).isNull()).alias("put_off"),
            F.count_if(self._malformed).alias("malformed"),
            F.count_if(BROKEN).alias("broken"),
            F.count_if(F.col(_BLANK) & ~self._malformed).alias("blank"),
            F.count_if(self._leftover).alias("leftovers"),
            F.count(REMARKS).alias("remarks"),
            F.count_if(_GARBLED).alias("garbled"),
        ).collect()[0]

    def _warn(self, counts: Row, parsed: DataFrame) -> None:
        report = self._files.report
        report.misfits = {}
        if counts.blank:
            report.note(f"Records with no value at all, read as rows of NULL: {counts.blank}.")
        if counts.garbled:
            report.note(f"Rows whose file has the replacement character U+FFFD in its text: {counts.garbled}.")
        if not (counts.malformed or counts.leftovers or counts.remarks):
            return
        # Apart from the counts, because Spark is much slower to aggregate text.
        found = Findings(parsed, self._schema)
        report.misfits = dict(found.misfits())
        causes = [*found.broken(self._files.broken_cause), *report.misfits.values()]
        if fatal := next((text for text in found.remarks() if text.startswith(self._files.fatal_remarks)), None):
            raise EngineError(fatal, "Correct or remove the file.")
        if counts.malformed and self._mode == "FAILFAST":
            raise EngineError(
                " ".join([f"The mode is FAILFAST, and {found.first_file()} has a malformed record.", *causes]),
                "Correct or remove the file, or use the mode PERMISSIVE.",
            )
        if counts.malformed:
            fate = "were left out" if self._mode == "DROPMALFORMED" else "have NULL for what could not be read"
            report.warn(f"Malformed records: {counts.malformed}, first in {found.first_file()}. They {fate}.")
        if counts.leftovers and self._rescue:
            report.warn(f"Rows with values in {self._rescue}: {counts.leftovers} (such as {found.keys()}).")
        elif counts.leftovers and not found.strangers():
            report.warn(
                f"Rows with more in a field than its column holds: {counts.leftovers} (such as {found.keys()}). "
                "Make it an ARRAY if it repeats or add its fields, or set the reader option `rescuedDataColumn`."
            )
        elif counts.leftovers:
            report.warn(
                f"Rows with fields that the schema lacks: {counts.leftovers} (such as {found.strangers()}). "
                "Add them to the schema, or keep them with the reader option `rescuedDataColumn`. "
                "If only their letter case differs, set `readerCaseSensitive: false`."
            )
        for text in (*causes, *found.remarks()):
            report.warn(text)

    def _keep_malformed(self, counts: Row, parsed: DataFrame, malformed_table: AnyPath, txn: Txn) -> None:
        report = self._files.report
        if counts.malformed:
            records = parsed.where(self._malformed & ~is_mentioned(report.erasures, F.col(TEXT))).select(
                F.col(f"{FILE}.file_path"), F.col(TEXT).alias("record"), F.current_timestamp().alias("read_at")
            )
            DeltaTable(self._files.spark, malformed_table).append(records, txn.step("malformed"))
            report.counts["rows_malformed"] += counts.malformed
            report.note(f"The text of the malformed records is in {delta_path(str(malformed_table))}.")
        if counts.leftovers and self._rescue:
            report.counts["rows_rescued"] += counts.leftovers


def _joined(left: Column, right: Column) -> Column:
    """Two JSON objects as one. Either may be NULL."""
    both = F.concat(F.left(left, F.length(left) - 1), F.lit(","), F.substr(right, F.lit(2)))
    return F.coalesce(both, left, right)
