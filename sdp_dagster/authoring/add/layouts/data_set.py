"""How to read one data set: its reader options, and the columns of its files and folders."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from xml.parsers import expat

from sdp_dagster.authoring.add.layouts.column_types import ColumnValues, ddl
from sdp_dagster.authoring.add.layouts.csv.layout import csv_layout
from sdp_dagster.authoring.add.layouts.json import json_layout
from sdp_dagster.authoring.add.layouts.samples import OTHER_CODECS, FileLayout, Unusable, heads
from sdp_dagster.authoring.add.request import AddRequest
from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.sources.files import partitions
from sdp_dagster.project.expressions.ddl import DdlError, parse_schema
from sdp_runtime.spec.formats.files import FIXED_COLUMNS

_RESCUED = "_rescued_data"
_NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


def layout_of(data_format: str, files: Sequence[DataFile], request: AddRequest, with_avro: bool) -> FileLayout:
    """Raises Unusable. The files' names start at the data set's folder."""
    if data_format in FIXED_COLUMNS:
        return FileLayout()
    options = request.options
    given = {key.lower(): value for key, value in options.items()}
    paths = [Path(file.uri.removeprefix("file:")) for file in files]
    plain = [path for path in paths if path.suffix.lower() not in OTHER_CODECS]
    if data_format in ("csv", "json"):
        layout = (csv_layout if data_format == "csv" else json_layout)(plain, given)
        if len(plain) < len(paths):
            layout.notes.append("Of compressed files, only those in gzip and bzip2 were looked into.")
    else:
        from sdp_dagster.authoring.add.layouts.stored import stored_layout

        found = FileLayout()
        if data_format == "xml" and "rowtag" not in given:
            found.options["rowTag"] = _row_tag(plain, given, found)
        if request.may_start_spark:
            layout = stored_layout(data_format, files, found.options | dict(options), with_avro)
        else:
            cause = f"Reading {data_format} takes Spark, which `sdp-dagster add` starts and this server does not."
            layout = FileLayout(notes=[f"It has no DDL file, so its first run infers the schema. {cause}"])
        layout.options |= found.options
    try:
        if layout.types:
            parse_schema(ddl(layout.types))
    except DdlError as error:
        layout.types = {}
        layout.notes.append(f"It has no DDL file, so its first run infers the schema. {error.message}")
    if not layout.types:
        layout.notes = layout.notes or ["It has no record yet, so its first run infers the schema."]
        return layout
    known = {name.lower() for name in layout.types}
    keys = {key: values for key, values in partitions.found_in(files).items() if key.lower() not in known}
    for key, values in keys.items():
        column = ColumnValues()
        for value in values - {_NULL_FOLDER}:
            column.see_text(value)
        layout.types[key] = column.type if column.type in ("BIGINT", "DATE") else "STRING"
    layout.options |= {"cloudFiles.partitionColumns": ",".join(keys)} if keys else {}
    # With a DDL file, a new column or a misfit would otherwise be dropped. An export of such a table has the name.
    layout.options["cloudFiles.rescuedDataColumn"] = f"{_RESCUED}_2" if _RESCUED in known else _RESCUED
    return layout


def _row_tag(files: Sequence[Path], given: Mapping[str, str], layout: FileLayout) -> str:
    """The one kind of element that the root holds."""
    path: list[str] = []
    tags: set[str] = set()

    def start(name: str, _: object) -> None:
        path.append(name)
        tags.update(path[1:2])

    for head in heads(files[:20], given, layout):
        path.clear()
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = start, lambda _: path.pop()
        # The engine names a syntax error, once it has a tag.
        with suppress(expat.ExpatError):
            parser.Parse(head.text[: 1 << 18])
    if len(tags) != 1:
        raise Unusable("No one element is plainly a row. Add it with --source and --option rowTag=NAME.")
    return tags.pop()
