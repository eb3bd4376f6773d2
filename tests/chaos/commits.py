"""Wraps every way in which the engine makes something last, so that a new commit is covered by itself."""

import re
import sys
from contextlib import contextmanager

import pytest
from pyspark.sql import DataFrameWriter, DataFrameWriterV2, SparkSession
from pyspark.sql.classic.dataframe import DataFrame
from pyspark.sql.streaming import DataStreamWriter

import sdp_dagster.backends.spark.backend  # noqa: F401  Loads every module that imports `write_json`.
from sdp_dagster.backends.spark.warehouse.folders import write_json

_READS = ("SELECT", "WITH", "DESCRIBE", "SHOW", "EXPLAIN")


def _label(verb, text):
    """Without what differs from one copy of a project to the next."""
    place = re.search(r"/warehouse/([^`]*)", str(text))
    place = re.sub(r"_sdp/tables/|g-\w+/|checkpoints/|-[0-9a-f]{12,}", "", place[1]) if place else ""
    return f"{verb} {place}".strip()


@contextmanager
def watched(after, before=lambda label: None):
    """Calls back around each commit, in the thread that makes it."""

    def wrapped(call, describe):
        def wrapper(*arguments, **keywords):
            label = describe(*arguments, **keywords)
            if label:
                before(label)
            result = call(*arguments, **keywords)
            if label:
                after(label)
            return result

        return wrapper

    def statement(_, text, *__, **___):
        verb = text.split()[0].upper()
        return None if verb in _READS else _label(verb.lower(), text)

    def write_to(rows, table, original=DataFrame.writeTo):
        writer = original(rows, table)
        writer.target = table
        return writer

    def foreach_batch(writer, function, original=DataStreamWriter.foreachBatch):
        def batch(rows, number):
            # Spark has just written the batch's offsets. Its commit follows the function's last one.
            after("plan stream")
            function(rows, number)

        return original(writer, batch)

    with pytest.MonkeyPatch.context() as patch:

        def wrap(owner, name, describe):
            patch.setattr(owner, name, wrapped(getattr(owner, name), describe))

        for module in [m for name, m in sys.modules.items() if name.startswith(("sdp_runtime.", "sdp_dagster."))]:
            if vars(module).get("write_json") is write_json:
                wrap(module, "write_json", lambda path, _: _label("write", path))
        for name in ("save", "parquet", "saveAsTable", "insertInto"):
            wrap(DataFrameWriter, name, lambda _, path="", *__, **___: _label("append", path))
        for name in ("create", "replace", "createOrReplace", "append", "overwrite", "overwritePartitions"):
            wrap(DataFrameWriterV2, name, lambda writer, *_, name=name: _label(name, writer.target))
        wrap(SparkSession, "sql", statement)
        patch.setattr(DataFrame, "writeTo", write_to)
        patch.setattr(DataStreamWriter, "foreachBatch", foreach_batch)
        yield


@contextmanager
def failing(label, error, written=True, skip=0):
    """Raises once, at a commit with this label: after it has taken effect, or in its place."""
    seen = []

    def fail(found):
        seen.append(found)
        if found == label and seen.count(label) == skip + 1:
            raise error

    with watched(fail) if written else watched(lambda _: None, fail):
        yield
    assert seen.count(label) > skip, f"{label!r} is not among {seen}."
