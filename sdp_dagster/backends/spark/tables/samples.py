"""A few of the rows that broke each rule, since a dropped row is nowhere else."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from sdp_dagster.backends.spark.warehouse.folders import read_json, write_json
from sdp_dagster.backends.spark.warehouse.storage import AnyPath
from sdp_runtime.flows.transform import column

MOST = 100
_MOST_CHARACTERS = 10_000
TIMES = {"timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX", "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS"}


def as_json(rows: DataFrame, limit: int) -> list[str]:
    """The first rows as JSON objects, as Spark writes them, so that no digit is lost on the way."""
    names = [name for name in rows.columns if not name.startswith("__sdp_")]
    text = F.to_json(F.struct(*map(column, names)), {"ignoreNullFields": "false", **TIMES})
    return [row[0] for row in rows.select(text).take(limit)]


class Samples:
    """By `rule_key`, the newest rows first."""

    def __init__(self, generation: AnyPath) -> None:
        self._file = generation / "samples.json"

    def load(self) -> dict[str, list[str]]:
        return dict(read_json(self._file) or {})

    def save(self, samples: dict[str, list[str]]) -> None:
        write_json(self._file, samples)

    def add(self, broken: dict[str, DataFrame]) -> None:
        """A batch that comes again adds nothing."""
        samples = self.load()
        for key, rows in broken.items():
            new = [row for row in as_json(rows, MOST) if len(row) <= _MOST_CHARACTERS]
            samples[key] = [*new, *(row for row in samples.get(key, ()) if row not in new)][:MOST]
        self.save(samples)
