"""Stops CDC where a sequence is text that sorts otherwise than the numbers or times that it spells."""

import re

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.spark.schemas import leaf_types
from sdp_dagster.backends.spark.sources.files.advice import advice
from sdp_dagster.errors import FULL_REFRESH, EngineError
from sdp_runtime.spec import Cdc

_NUMBER = "decimal(38,12)"
_MONTHS = "janfebmaraprmayjunjulaugsepoctnovdec"
# The year is in the first three parts, or there is only a time of day.
_MOMENT = r"\A(?:(\w{1,9})[-/. ](\w{1,9}),?[-/. ](\d{1,4}))?(?:[T ,]*+(\d\d?:\d\d.*?))?(?: ?([AaPp])[Mm])?\z"
# Runs of spaces, a weekday, a version's letter, Oracle's 10.00.00, and a month without a day.
_TIDYING = (
    (" {2,}", " "),
    (r"\A(?i:(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? |v(?=\d++\z))", ""),
    (r" (\d\d)\.(\d\d)\.(\d\d)", " $1:$2:$3"),
    (r"\A(\d\d?)[/-](\d{4})\z", "$2-$1-1"),
)


def has_text(kind: T.DataType) -> bool:
    return any(isinstance(leaf, T.StringType) for leaf in leaf_types(kind).values())


def check_text_order(changes: DataFrame, cdc: Cdc, has_rows: bool) -> None:
    """Takes the keys, then `sequence` and `is_truncate`. Only the changes of one key have to agree."""
    keys, sequence = changes.columns[:-2], F.col("sequence")
    if cdc.apply_as_truncates:
        truncates = changes.where("is_truncate").select(*changes.columns[-2:])
        changes = changes.union(changes.select(*keys).distinct().crossJoin(truncates))
    parts = _parts(sequence, changes.schema["sequence"].dataType)
    # Most keys of a first load have one change.
    rows = changes.withColumn("n", F.count("*").over(Window.partitionBy(*keys))).where("n > 1")
    found = []
    for day_first in (False, True):
        read = [_meaning(part, day_first) if is_text else part for part, is_text in parts]
        rows = rows.withColumn(f"meant{day_first}", F.struct(*(part.alias(f"p{i}") for i, part in enumerate(read))))
        meant = F.col(f"meant{day_first}")
        unread = [meant[f"p{i}"].isNull() for i in range(len(parts))]
        # A part that spells nothing is compared as text.
        order = F.struct(*(F.struct(meant[f"p{i}"], F.when(unread[i], part)) for i, (part, _) in enumerate(parts)))
        in_order = Window.partitionBy(*keys, *unread).orderBy(sequence)
        both = F.array(F.lag(sequence).over(in_order).cast("string"), sequence.cast("string"))
        rows = rows.withColumn(f"pair{day_first}", F.when(F.lag(order).over(in_order) > order, both))
        found += [F.min(f"pair{day_first}"), F.count_if(F.array_contains(F.array(*unread), True))]
    month_pair, month_unread, day_pair, day_unread = rows.agg(*found).collect()[0]
    # 12/31 rules out that days come first, also for the 01/02 beside it.
    if pair := (month_pair if month_unread <= day_unread else None) or (
        day_pair if day_unread <= month_unread else None
    ):
        raise EngineError(
            f"Its sequence {', '.join(cdc.sequence_by)} is text, in which {pair[0]!r} comes before {pair[1]!r}. "
            "As numbers or times they may come the other way, so the older change could win. The batch wrote nothing.",
            _fix(cdc, pair, has_rows),
        )


def _parts(value: Column, kind: T.DataType) -> list[tuple[Column, bool]]:
    if isinstance(kind, T.StructType):
        return [part for field in kind for part in _parts(value[field.name], field.dataType)]
    return [(value, isinstance(kind, T.StringType))]


def _meaning(text: Column, day_first: bool) -> Column:
    """The number that the text spells, or its time in seconds. NULL for any other text."""
    text = F.trim(text)
    for pattern, replacement in _TIDYING:
        text = F.regexp_replace(text, pattern, replacement)
    # Where days come first, a comma starts a fraction.
    number = F.translate(text, ",", ".") if day_first else F.regexp_replace(text, r",(?=\d{3}\b)", "")
    seconds = F.unix_micros(text.try_cast("timestamp")).cast(_NUMBER) / 1_000_000
    return (
        F.when(text.rlike(r"\A[-+]?\d[\d,]*+(\.\d++)?\z"), number.try_cast(_NUMBER))
        .when(text.rlike(r"\A\d{4}-\d\d?-\d\d?(?!.*[AaPp][Mm]\z)"), seconds.cast(_NUMBER))
        .otherwise(_local_time(text, day_first).cast(_NUMBER))
    )


def _local_time(text: Column, day_first: bool) -> Column:
    first, second, third, time, half = (F.lower(F.regexp_extract(text, _MOMENT, group)) for group in range(1, 6))

    def month(name: Column) -> Column:
        at = F.instr(F.lit(_MONTHS), F.left(name, F.lit(3)))
        return F.when(at % 3 == 1, ((at + 2) / 3).cast("int").cast("string")).otherwise(name)

    year = F.when(F.length(third) == 2, F.concat(F.lit("20"), third)).otherwise(third)
    is_day_first = first.rlike(r"\d") & (F.lit(day_first) | ~second.rlike(r"\d") | text.rlike(r"\A\d++\."))
    day = (
        F.when((first == "") & (time != ""), "1970-01-01")
        .when(first.rlike(r"\A\d{4}\z"), F.concat_ws("-", first, month(second), third))
        .when(is_day_first, F.concat_ws("-", year, month(second), first))
        .otherwise(F.concat_ws("-", year, month(first), second))
    )
    clock = F.when(half != "", F.regexp_replace(time, r"\A12", "0")).otherwise(time)
    moment = F.trim(F.concat_ws(" ", day, F.upper(clock))).try_cast("timestamp")
    return F.unix_micros(moment).cast(_NUMBER) / 1_000_000 + F.when(half == "p", 12 * 3600).otherwise(0)


def _fix(cdc: Cdc, pair: list[str], has_rows: bool) -> str:
    name, text = cdc.sequence_by[0], " ".join(pair)
    if cdc.sequence_by[1:]:
        fix = "Give its columns types: in the DDL file, by `cloudFiles.schemaHints`, or by a cast."
    elif re.fullmatch(r"[\d:. ]+", text) and ":" in text:
        fix = f"A time of day needs two digits for its hour: select `lpad({name}, {max(map(len, pair))}, '0')`."
    elif re.fullmatch(r"[vV\d ]+", text) and not text.replace(" ", "").isdigit():
        fix = f"Select `CAST(substr({name}, 2) AS BIGINT)` in its place."
    elif all(re.fullmatch(r"[-+]?[\d,]+(\.\d+)?", value) for value in pair):
        kind = "DECIMAL(38,9)" if set(text) & set(".,") else "BIGINT"
        more = "with the reader option `locale`" if "," in text else f"or select `CAST({name} AS {kind})`"
        fix = f'Give it a type, in the DDL file or by `cloudFiles.schemaHints: "{name} {kind}"`, {more}.'
    else:
        fix = f'Give it a type, in the DDL file or by `cloudFiles.schemaHints: "{name} TIMESTAMP"`'
        if all(re.fullmatch(r"\d{4}-[-\d]+([T ][-+\d:.Z ]+)?", value) for value in pair):
            fix += f", or select `CAST({name} AS TIMESTAMP)`."
        else:
            fix += f". {advice(T.TimestampType(), pair)} Or select `to_timestamp({name}, 'FORMAT')` with that format."
    return f"{fix} Then run {FULL_REFRESH}." if has_rows else fix
