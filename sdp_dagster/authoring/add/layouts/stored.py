"""The columns of Parquet, Avro, ORC and XML files, as the engine finds them. This starts Spark."""

import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import types as T

from sdp_dagster.authoring.add.layouts.same_columns import compare_columns
from sdp_dagster.authoring.add.layouts.samples import FileLayout, Unusable
from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.context import TableReport, configured_session
from sdp_dagster.backends.spark.errors import describe
from sdp_dagster.backends.spark.session.sizing import QUICK_START
from sdp_dagster.backends.spark.session.start import spark_session
from sdp_dagster.backends.spark.sources.files.formats.base import FileFormat
from sdp_dagster.backends.spark.sources.files.formats.typed import AvroFormat, OrcFormat, ParquetFormat
from sdp_dagster.backends.spark.sources.files.formats.xml.format import XmlFormat
from sdp_dagster.errors import EngineError
from sdp_runtime.spec import Session, Source
from sdp_runtime.spec.quoting import identifier

_FORMATS: dict[str, type[FileFormat[Any]]] = {
    "parquet": ParquetFormat,
    "avro": AvroFormat,
    "orc": OrcFormat,
    "xml": XmlFormat,
}
_MAX_FILES = 200
_MAX_SHAPES = 20


def stored_layout(
    data_format: str, files: Sequence[DataFile], options: Mapping[str, str], with_avro: bool
) -> FileLayout:
    """`with_avro` says whether any data set needs that connector, which a session gets only at its start."""
    try:
        # A dry run leaves nothing in the project, not even a log.
        with tempfile.TemporaryDirectory(prefix="sdp-add-", ignore_cleanup_errors=True) as folder:
            spark = spark_session(lambda: QUICK_START, Path(folder, "spark.log"), ["avro"] if with_avro else [])
    except EngineError as error:
        return FileLayout(notes=[f"It has no DDL file, so its first run infers the schema. {error}"])
    # Types tell which XML elements repeat or nest.
    source = Source("cloudFiles", options={**options, "cloudFiles.inferColumnTypes": "true"}, data_format=data_format)
    reader = _FORMATS[data_format](configured_session(spark, Session(), {}), source, TableReport())
    groups = defaultdict(list)
    try:
        for file in files[-_MAX_FILES:]:
            groups[reader.shape(file)].append(file)
        schema = reader.infer(groups, None)
        kinds = list(groups.items())[:_MAX_SHAPES] if len(groups) > 1 else []
        by_file = {own[0].name: reader.infer({shape: own[:1]}, None).names for shape, own in kinds}
    except EngineError as error:
        raise Unusable(str(error)) from None
    except (Py4JJavaError, PySparkException) as error:
        raise Unusable(
            f"It cannot be read as {data_format}: {describe(error).rstrip('.')}. Correct the files."
        ) from None
    layout = FileLayout(types={field.name: _spelled(field.dataType, data_format == "xml") for field in schema})
    compare_columns(by_file, layout)
    return layout


def _spelled(kind: T.DataType, as_text: bool) -> str:
    """XML's values stay text, since Spark's guess would drop leading zeros."""
    if isinstance(kind, T.StructType):
        return f"STRUCT<{', '.join(f'{identifier(f.name)}: {_spelled(f.dataType, as_text)}' for f in kind)}>"
    if isinstance(kind, T.ArrayType):
        return f"ARRAY<{_spelled(kind.elementType, as_text)}>"
    if isinstance(kind, T.MapType):
        return f"MAP<{_spelled(kind.keyType, as_text)}, {_spelled(kind.valueType, as_text)}>"
    return "STRING" if as_text else kind.simpleString().upper()
