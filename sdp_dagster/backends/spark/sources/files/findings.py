"""What did not fit in a batch's records, as warnings that name the column, a value and the fix."""

from collections.abc import Iterator
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql import types as T

from sdp_dagster.backends.spark.sources.files.advice import advice
from sdp_dagster.backends.spark.sources.files.formats.base import BROKEN, FILE, REMARKS, REST, TEXT
from sdp_dagster.project.diagnostics import some

_MOST_KEYS = 100
_MOST_COLUMNS = 10


class Findings:
    """Counts and examples, by what was found. Only records that are not clean are looked at."""

    def __init__(self, parsed: DataFrame, schema: T.StructType) -> None:
        self._schema = schema
        broken = F.create_map(F.lit(""), F.col(TEXT))
        rest = F.when(~F.col(BROKEN), F.from_json(REST, "map<string,string>"))
        remarks = F.transform(
            F.split(REMARKS, "\n"), lambda text: F.struct(text.alias("key"), F.lit("").alias("value"))
        )
        entries = F.concat(
            _tagged("broken", F.map_entries(F.when(F.col(BROKEN), broken))),
            _tagged("rest", F.map_entries(rest)),
            _tagged("remark", remarks),
        )
        odd = parsed.where(F.col(BROKEN) | F.col(REST).isNotNull() | F.col(REMARKS).isNotNull())
        value, shuffled = F.left("value", F.lit(200)), F.hash("value")
        found = (
            odd.select(F.col(f"{FILE}.file_name").alias("file"), F.inline(entries))
            .groupBy("kind", "key")
            .agg(
                F.count("*").alias("rows"),
                F.min(F.struct("file", value.alias("value"))).alias("first"),
                F.array(F.max(value), F.min_by(value, shuffled), F.max_by(value, shuffled)).alias("others"),
            )
        )
        self._found = found.orderBy(F.col("kind") == "rest", ~F.col("key").isin(schema.names), "key").take(_MOST_KEYS)

    def remarks(self) -> Iterator[str]:
        return (f"{found.key} Rows: {found.rows}, first in {_file(found)}." for found in self._of("remark"))

    def broken(self, cause: str) -> Iterator[str]:
        for found in self._of("broken"):
            yield f"Records that {cause}: {found.rows}, such as {_shown(found.first.value)} in {_file(found)}."

    def misfits(self) -> Iterator[tuple[str, str]]:
        kinds = {field.name: field.dataType for field in self._schema if not isinstance(field.dataType, T.StringType)}
        for found in [found for found in self._of("rest") if found.key in kinds][:_MOST_COLUMNS]:
            kind = kinds[found.key]
            fix = advice(kind, [value or "" for value in (found.first.value, *found.others)])
            what = f"Values of {found.key} that do not fit {kind.simpleString().upper()[:40]}"
            example = f"such as {_shown(found.first.value)} in {_file(found)}"
            yield found.key.lower(), f"{what}: {found.rows}, {example}. {fix}".strip()

    def keys(self) -> str:
        return some([found.key for found in self._of("rest")])

    def strangers(self) -> str:
        return some([found.key for found in self._of("rest") if found.key not in self._schema.names])

    def first_file(self) -> str:
        return min(map(_file, self._of("broken") + self._of("rest")), default="a file")

    def _of(self, kind: str) -> list[Row]:
        return [found for found in self._found if found.kind == kind]


def _tagged(kind: str, entries: Column) -> Column:
    tagged = F.transform(
        entries, lambda e: F.struct(F.lit(kind).alias("kind"), e.key.alias("key"), e.value.alias("value"))
    )
    return F.coalesce(tagged, F.array())


def _file(found: Row) -> str:
    return unquote(found.first.file)


def _shown(text: str | None) -> str:
    return repr(text if len(text or "") <= 60 else f"{(text or '')[:57]}...")
