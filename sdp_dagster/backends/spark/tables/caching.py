"""Keeps rows that several jobs will read, so that they are worked out once."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import DataFrame


@contextmanager
def held(rows: DataFrame) -> Iterator[DataFrame]:
    # `localCheckpoint` is no faster, and would fail the table when an executor goes away.
    rows.persist()
    try:
        yield rows
    finally:
        rows.unpersist()
