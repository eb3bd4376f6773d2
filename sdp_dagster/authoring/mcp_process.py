"""Takes from the MCP server's process the ways in which its tools could start other programs."""

import os
from collections.abc import Mapping, Sequence

from sdp_dagster.authoring.add import stored_layout
from sdp_dagster.authoring.add.samples import Layout
from sdp_runtime.engine.files.listing import DataFile

_VARIABLES = {
    # For `plan`. Git could start a repository's monitor hook, or fetch what a partial clone lacks.
    "GIT_CONFIG_PARAMETERS": "'core.fsmonitor=false'",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "",
    # Whatever asks for Spark finds no Java.
    "JAVA_HOME": os.devnull,
}


def restrict_process() -> None:
    os.environ.update(_VARIABLES)
    # `add` would ask Spark for the columns of Parquet, Avro, ORC and XML files.
    stored_layout.stored_layout = _unread


def _unread(data_format: str, files: Sequence[DataFile], options: Mapping[str, str], with_avro: bool) -> Layout:
    note = (
        f"It has no DDL file, so its first run infers the schema. Reading {data_format} takes Spark, "
        "which the command `sdp-dagster add` starts and this server does not."
    )
    return Layout(notes=[note])
