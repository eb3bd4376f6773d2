"""What `conventions: medallion` asks of the files."""

import re
from collections.abc import Iterator
from itertools import pairwise

from sdp_dagster.project.conventions import computed_columns
from sdp_dagster.project.diagnostics import Diagnostics, quoted
from sdp_dagster.project.lineage.columns import MORE, Known
from sdp_dagster.project.lineage.tables import input_columns, query_answer
from sdp_dagster.project.reading.declared import Declared
from sdp_runtime.spec import Location, Table
from sdp_runtime.spec.model import AUDIT_NAMES, AUDIT_SYSTEM, AUDIT_TIME

_Finding = tuple[Location, str, str]


def check_conventions(declared: list[Declared], known: Known, diagnostics: Diagnostics) -> None:
    """Takes the tables as they are written, before anything is supplied."""
    for item in declared:
        for at, what, fix in _findings(item, known):
            diagnostics.warning("convention", at, f"{item.table.name} {what}.", fix)


def _findings(item: Declared, known: Known) -> Iterator[_Finding]:
    table = item.table
    if not table.flows:
        return
    if not re.fullmatch(rf"{table.layer}(_[a-z0-9]+)+", item.written):
        words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", item.written).lower())
        name = "_".join([table.layer, *(word for word in words if word not in ("bronze", "silver", "gold"))])
        cost = "" if name == item.written.lower() else " Under a new name, a table starts empty."
        what = f"is written {quoted(item.written)}, which is not lower snake case with the prefix {table.layer}_"
        yield table.origin, what, f"Call it {name}.{cost}"
    if not table.comment:
        yield table.origin, "has no comment", "Say what its rows are. Until then it gets a default one."
    if table.quarantine_of:
        return
    if table.layer == "silver" and not table.expectations:
        yield table.origin, "is a silver table without constraints", "Add a rule for what its rows must hold."
    elif table.layer != "silver" and table.expectations:
        yield table.expectations[0].origin, f"is a {table.layer} table with constraints", "Move them to silver."
    for at, what in item.loose_joins:
        yield at, what, "Write FROM a AS x JOIN b AS y ON x.key = y.key."
    for flow in (flow for flow in table.flows if flow.query and AUDIT_TIME in query_answer(flow, known).compared):
        what = f"compares whole rows, and `*` includes {AUDIT_TIME}, which tells equal rows apart"
        yield flow.origin, what, f"Write * EXCEPT ({AUDIT_TIME})."
    yield from _column_order(table, known) if item.whole else ()


def _column_order(table: Table, known: Known) -> Iterator[_Finding]:
    """A bronze table without a select has its source's order, which is not the author's to choose."""
    flow = table.flows[0]
    if table.layer == "bronze" and not (flow.select or table.columns or computed_columns(table)):
        return
    names = [c.name for c in table.columns or input_columns(flow, known).values() if c != MORE]
    # The engines put these last, wherever they come from.
    ignored = set(AUDIT_NAMES) - computed_columns(table)
    ignored |= {name.lower() for name in flow.cdc.except_column_list} if flow.cdc else set()
    kinds = [
        (name, column_rank(name.lower(), table)) for name in names if name.lower() not in ignored and name[:1] != "_"
    ]
    for (before, earlier), (name, kind) in pairwise(kinds):
        if kind < earlier:
            fix = "Put identifiers first, and flag and audit columns last."
            yield table.origin, f"has the column {quoted(before)} before {quoted(name)}", fix
            return


def column_rank(name: str, table: Table) -> int:
    """Identifiers, other columns, flags, audit columns."""
    if name == "id" or name.endswith(("_id", "_key")) or (table.cdc and name in map(str.lower, table.cdc.keys)):
        return 0
    return 2 if name.endswith("_flag") else 3 if name.startswith("audit_") or name == AUDIT_SYSTEM else 1
