"""The columns of the two DataflowSpec tables, as SDP-META 0.1.0 has them, and helpers for their values."""

import json
from collections.abc import Mapping
from typing import Any

from sdp_dagster.errors import EngineError

Row = dict[str, Any]
# The key in `targetDetails` under which we keep what has no column. SDP-META ignores unknown keys in that map.
EXTRAS = "sdp_dagster"
CREATED = ("createDate", "createdBy")
AUDIT = ("version", *CREATED, "updateDate", "updatedBy")

_MAP, _LIST = "map<string,string>", "array<string>"
_COLUMNS = {
    "dataFlowId": "string",
    "dataFlowGroup": "string",
    "sourceFormat": "string",
    "sourceDetails": _MAP,
    "readerConfigOptions": _MAP,
    "targetFormat": "string",
    "targetDetails": _MAP,
    "tableProperties": _MAP,
    "schema": "string",
    "selectExp": _LIST,
    "whereClause": _LIST,
    "partitionColumns": _LIST,
    "cdcApplyChanges": "string",
    "applyChangesFromSnapshot": "string",
    "dataQualityExpectations": "string",
    "quarantineTargetDetails": _MAP,
    "quarantineTableProperties": _MAP,
    "appendFlows": "string",
    "appendFlowsSchemas": _MAP,
    "version": "string",
    "createDate": "timestamp",
    "createdBy": "string",
    "updateDate": "timestamp",
    "updatedBy": "string",
    "clusterBy": _LIST,
    "clusterByAuto": "boolean",
    "sinks": "string",
    "cdcApplyChangesFlows": "string",
    "cdcApplyChangesFlowsSchemas": _MAP,
    "rowFilter": "string",
    "quarantineRowFilter": "string",
}
_ABSENT = {"bronze": ("selectExp", "whereClause"), "silver": ("schema", "cdcApplyChangesFlowsSchemas")}
COLUMNS = {layer: {n: kind for n, kind in _COLUMNS.items() if n not in absent} for layer, absent in _ABSENT.items()}


class DataflowSpecError(EngineError):
    """A problem with the DataflowSpec tables or their settings, which the user can put right."""


def present(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leaves out the values that are null, false or empty."""
    return {key: value for key, value in values.items() if value is not False and value not in (None, "", [], (), {})}


def as_json(value: object) -> str | None:
    return json.dumps(value, ensure_ascii=False) if value else None


def name_parts(name: str) -> dict[str, str]:
    return dict(zip(("table", "database", "catalog"), reversed(name.split(".")), strict=False))


def conjunction(conditions: list[str] | tuple[str, ...]) -> str:
    # After a line comment, the closing bracket needs a line of its own.
    return " AND ".join(f"({text}\n)" if "--" in text else f"({text})" for text in conditions)
