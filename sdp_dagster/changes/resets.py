"""Edits after which new rows cannot join the stored ones."""

import re
from collections.abc import Iterator
from dataclasses import replace

from sdp_dagster.changes.matching import expressions, is_same_source, label, list_change, matched, shown_source
from sdp_dagster.changes.settings import table_edits
from sdp_dagster.project.diagnostics import quoted
from sdp_dagster.project.expressions.ddl import canonical_type, struct_fields
from sdp_dagster.project.expressions.sql import canonical
from sdp_dagster.project.lineage import tables as lineage
from sdp_dagster.project.lineage.columns import MORE, Columns, Known
from sdp_runtime.spec import Cdc, Flow, Query, Table
from sdp_runtime.spec.quoting import identifier, path_parts


def reset_reasons(old: Table, new: Table, old_known: Known, new_known: Known) -> list[str]:
    """The two `Known` hold the columns of the tables that each version reads."""
    if old.is_view != new.is_view:
        kind = "a materialized view" if new.is_view else "a streaming table"
        return [f"It became {kind}. On Databricks, drop the old table first."]
    if old.private != new.private and not new.is_view:
        return [f"It became {'private' if new.private else 'public'}, which on Databricks is another table."]
    if new.is_view:
        # It keeps nothing that its query could not give again.
        return []
    return list(
        dict.fromkeys(
            [*_layout(old, new, old_known, new_known), *_sources(old, new), *_types(old, new, old_known, new_known)]
        )
    )


def _layout(old: Table, new: Table, old_known: Known, new_known: Known) -> Iterator[str]:
    if old.quarantine_of != new.quarantine_of:
        yield f"It would change from {_role(old)} to {_role(new)}."
    yield from table_edits(old, new, "full_refresh")
    if bool(old.cdc) != bool(new.cdc):
        yield f"CDC was turned {'on' if new.cdc else 'off'}."
    elif old.cdc and new.cdc:
        yield from list_change("keys", old.cdc.keys, new.cdc.keys)
        yield from list_change("sequence", old.cdc.sequence_by, new.cdc.sequence_by, ordered=True)
        yield from _identity(old, new, new.cdc, old_known, new_known)
        if old.cdc.scd_type != new.cdc.scd_type:
            yield f"Its SCD type changed from {old.cdc.scd_type} to {new.cdc.scd_type}."
        elif new.cdc.scd_type == 2:
            yield from _tracking(old.cdc, new.cdc, lineage.table_columns(old, old_known))
            if old.audit and not new.audit and not new.cdc.track_history_column_list:
                yield "Without the conventions, the audit columns that it has stored would start versions."


def _tracking(old: Cdc, new: Cdc, had: Columns) -> Iterator[str]:
    """A column that is added with the edit has no history to disagree with."""
    for what, setting in (("tracked", "track_history_column_list"), ("untracked", "track_history_except_column_list")):
        before, after = getattr(old, setting), getattr(new, setting)
        if before or what == "untracked":
            after = [name for name in after if name.lower() in had or MORE.name in had]
        yield from list_change(f"{what} columns", before, after)


def _identity(old: Table, new: Table, cdc: Cdc, old_known: Known, new_known: Known) -> Iterator[str]:
    """New keys would not match the stored ones, and new sequence values would not sort among them."""
    listed = {name.lower() for name in (*old.cdc.keys, *old.cdc.sequence_by)} if old.cdc else set()
    for before, after in matched(old, new):
        if before.function or after.function:
            was, now = (dict(flow.function.formulas if flow.function else {}) for flow in (before, after))
            # One that is known in only one version counts as unchanged.
            was, now = now | was, was | now
        else:
            formulas = _as_query if bool(before.query) != bool(after.query) else _formulas
            was, now = formulas(before, old_known), formulas(after, new_known)
        for what, names in (("key", cdc.keys), ("sequence", cdc.sequence_by)):
            paths = (path_parts(name.lower()) for name in names if name.lower() in listed)
            for name in dict.fromkeys(name for parts in paths for name in (parts[0], ".".join(parts))):
                if was.get(name, name) != now.get(name, name):
                    yield f"Its {what} column {name} is computed in another way."


def _formulas(flow: Flow, known: Known) -> dict[str, str]:
    """By column. One that is only copied from the source has its own name."""
    if flow.query:
        return {key: column.formula or key for key, column in lineage.input_columns(flow, known).items()}
    return {
        name: name if text == canonical(identifier(name), True) else text for name, text in expressions(flow).items()
    }


def _as_query(flow: Flow, known: Known) -> dict[str, str]:
    """So that a row and the SQL that takes its place compare."""
    select = "SELECT " + "\n, ".join(flow.select or ["*"]) + "\nFROM "
    return _formulas(replace(flow, query=flow.query or Query("", (select, ""), (None,)), transform=None), known)


def _role(table: Table) -> str:
    return f"the quarantine table of {table.quarantine_of}" if table.quarantine_of else "a main table"


def _sources(old: Table, new: Table) -> Iterator[str]:
    for before, after in matched(old, new):
        # A quarantine table's own flow has no name, whatever its owner's is called.
        if (before.name, before.primary) != (after.name, after.primary) and not (
            new.quarantine_of and before.primary and after.primary
        ):
            yield f"{label(before)} was renamed to {after.name or 'the default'}, so it would read its source again."
        for first, second in zip(before.inlets, after.inlets, strict=False):
            if not is_same_source(first.source, second.source) and not _keeps_no_position(before, after):
                was, now = shown_source(first.source), shown_source(second.source)
                change = f"{now} instead of {was}" if was != now else "its `source_details` changed"
                yield f"{label(after)} reads another source: {change}."
        states = ["; ".join(flow.query.state if flow.query else ()) or "nothing" for flow in (before, after)]
        if len({"".join(state.lower().replace("`", "").split()) for state in states}) > 1:
            was, now = (quoted(state, 200) for state in states)
            yield f"{label(after)} has kept state for {was}, and now needs it for {now}."


def _keeps_no_position(old: Flow, new: Flow) -> bool:
    """A snapshot of a table is read whole, so another table can take over without costing the history."""
    return all(flow.kind == "snapshot" and flow.source.table and not flow.source.reader for flow in (old, new))


def _types(old: Table, new: Table, old_known: Known, new_known: Known) -> Iterator[str]:
    for before, after in matched(old, new):
        was, now = _typed(old, before, old_known), _typed(new, after, new_known)
        for name in was.keys() & now.keys():
            yield from _retyped(name, was[name], now[name])


def _typed(table: Table, flow: Flow, known: Known) -> dict[str, str]:
    hinted = {} if flow.source.schema or flow.select else {".".join(h.path).lower(): h.type for h in flow.source.hints}
    columns = lineage.flow_columns(table, flow, known)
    types = {name: canonical_type(kind) for name, kind in hinted.items()}
    return types | {key: column.type for key, column in columns.items() if column.type and key != "__end_at"}


def _retyped(name: str, old: str, new: str) -> Iterator[str]:
    """A struct may gain and lose fields, as a table may columns."""
    # A file's reader gives a string whatever its length.
    old, new = (re.sub(r"\b(var)?char\(\d+\)", "string", kind) for kind in (old, new))
    if old == new:
        return
    if old.startswith("array<") and new.startswith("array<"):
        yield from _retyped(f"{name}.element", old[6:-1], new[6:-1])
    elif (before := struct_fields(old)) and (after := {field.name: field.type for field in struct_fields(new)}):
        for field in (field for field in before if field.name in after):
            yield from _retyped(f"{name}.{field.name}", field.type, after[field.name])
    else:
        yield f"The type of {name} changed from {old.upper()} to {new.upper()}."
