"""Which of a table's rows SDP-META would run."""

import re
from collections import defaultdict

from sdp_dagster.dataflowspec.layout import AUDIT, COLUMNS, DataflowSpecError, Row


def current_rows(layer: str, rows: list[Row], notes: list[str]) -> list[Row]:
    """One per group and id, with the layout's spelling of the column names."""
    spelled = {name.lower(): name for name in COLUMNS[layer]}
    versions = defaultdict(list)
    for stored in rows:
        row = {spelled.get(name.lower(), name): value for name, value in stored.items()}
        if row.get("dataFlowId") in (None, "") or row.get("dataFlowGroup") in (None, ""):
            message = f"A {layer} row has no dataFlowId or no dataFlowGroup (its id is {row.get('dataFlowId')!r})."
            raise DataflowSpecError(message, "Correct or delete it in the table.")
        row |= {name: str(row.get(name, "")) for name in ("dataFlowId", "dataFlowGroup", "version")}
        versions[row["dataFlowGroup"], row["dataFlowId"]].append(row)
    return [_greatest(layer, versions[key], notes) for key in sorted(versions, key=lambda k: (k[0], _natural(k[1]), k))]


def _greatest(layer: str, rows: list[Row], notes: list[str]) -> Row:
    chosen = max(rows, key=lambda row: (row["version"], str(row.get("updateDate", ""))))
    subject, version = f"The {layer} flow {chosen['dataFlowId']}", chosen["version"]
    highest = max((row["version"] for row in rows), key=_natural)
    if _natural(highest) != _natural(version):
        notes.append(f"{subject} is taken at {version} and not {highest}, because SDP-META compares versions as text.")
    if any(row["version"] == version and _content(row) != _content(chosen) for row in rows):
        notes.append(f"{subject} has different rows of version {version}. The one updated last is taken.")
    return chosen


def _content(row: Row) -> Row:
    return {name: value for name, value in row.items() if name not in AUDIT}


def _natural(text: str) -> list[str]:
    return [part.zfill(40) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text))]
