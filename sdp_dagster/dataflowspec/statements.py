"""The SQL that reads and writes a table. It is the same on Spark and on a SQL warehouse.

Values travel in base64, which has no character that SQL could take for more than text. Unlike
parameters, that lets one statement carry thousands of rows.
"""

import base64
import json
from collections.abc import Collection

from sdp_dagster.dataflowspec.destination import Destination
from sdp_dagster.dataflowspec.layout import AUDIT, COLUMNS, CREATED, Row, present
from sdp_runtime.spec.quoting import identifier, identifiers


def read(table: str) -> str:
    return f"SELECT to_json(struct(*)) FROM {table}"


def keys(table: str) -> str:
    return f"SELECT DISTINCT dataFlowId, dataFlowGroup FROM {table}"


def create(table: str, query: str, replace: bool) -> str:
    return f"CREATE {'OR REPLACE ' if replace else ''}TABLE {table} USING delta AS {query}"


def upsert(table: str, query: str, columns: Collection[str]) -> str:
    changes = ", ".join(f"{name} = fresh.{name}" for name in map(identifier, columns) if name[1:-1] not in CREATED)
    values = ", ".join(f"fresh.{identifier(name)}" for name in columns)
    return (
        f"MERGE INTO {table} AS stored USING ({query}) AS fresh ON stored.dataFlowId = fresh.dataFlowId "
        f"WHEN MATCHED THEN UPDATE SET {changes} "
        f"WHEN NOT MATCHED THEN INSERT ({identifiers(columns)}) VALUES ({values})"
    )


def values(layer: str, rows: list[Row], destination: Destination) -> str:
    """A query that gives the rows in the layout's order and types."""
    author, now = _text(destination.author), "current_timestamp()"
    audit = dict(zip(AUDIT, (_text(destination.version), now, author, now, author), strict=True))
    columns = COLUMNS[layer]
    selected = ", ".join(f"{audit.get(name, identifier(name))} AS {identifier(name)}" for name in columns)
    struct = ", ".join(f"{identifier(name)}: {kind}" for name, kind in columns.items() if name not in AUDIT)
    compact = [{name: value for name, value in row.items() if value is not None} for row in rows]
    content = _text(json.dumps(compact, separators=(",", ":")))
    parsed = f"from_json({content}, 'array<struct<{struct}>>', map('mode', 'FAILFAST'))"
    return f"SELECT {selected} FROM (SELECT inline({parsed}))"


def lacking(rows: list[Row], columns: Collection[str]) -> dict[str, str]:
    """The columns that the rows need beyond these, each with a flow that needs it."""
    return {name: row["dataFlowId"] for row in rows for name in present(row) if name not in columns}


def _text(value: str) -> str:
    return f"CAST(unbase64('{base64.b64encode(value.encode(errors='replace')).decode()}') AS STRING)"
