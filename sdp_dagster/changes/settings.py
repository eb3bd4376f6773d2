"""Compares the settings that the table of onboarding fields ties to a spec, and says what each edit is."""

from collections.abc import Iterator
from typing import Any

from sdp_dagster.changes.matching import edits, label, list_change
from sdp_dagster.onboarding.field_types import Edit, Field
from sdp_dagster.onboarding.fields import APPEND_FLOW, CDC_FIELDS, ROW_FIELDS, TABLE_FIELDS
from sdp_dagster.project.expressions.sql import canonical
from sdp_runtime.spec import Cdc, Flow, Table


def table_edits(old: Table, new: Table, edit: Edit) -> Iterator[str]:
    """The edits of one kind to a table's own settings."""
    for field, before, after in _changed(old, new, (*ROW_FIELDS, *TABLE_FIELDS), edit):
        if field.type in ("columns", "ordered columns"):
            yield from list_change(field.shown, before, after, ordered=True)
        elif field.type == "properties":
            yield from edits(before, after, lambda name: f"The property {name}")
        else:
            yield f"Its {field.shown} changed. {field.advice}".strip()


def flow_edits(old: Flow, new: Flow, edit: Edit) -> Iterator[str]:
    for field, _, _ in _changed(old, new, APPEND_FLOW.members, edit):
        yield f"{label(new)} has another {field.shown}."
    for field, before, after in _changed(old.cdc, new.cdc, CDC_FIELDS, edit) if old.cdc and new.cdc else ():
        what = "changed" if before and after else "was added" if after else "was removed"
        yield f"The CDC setting {field.name} {what}."


def _changed(
    old: Table | Flow | Cdc, new: Table | Flow | Cdc, fields: tuple[Field, ...], edit: Edit
) -> Iterator[tuple[Field, Any, Any]]:
    for field in (field for field in fields if field.spec and field.edit == edit):
        before, after = (_meaning(field, getattr(spec, field.spec)) for spec in (old, new))
        if before != after:
            yield field, before, after


def _meaning(field: Field, value: Any) -> Any:
    """One value for all the spellings that mean the same."""
    if field.type == "predicate":
        return value and canonical(value)
    if field.type == "row filter":
        # An access policy changes no row.
        return canonical(value.text) if value and not value.policy else None
    if field.type in ("columns", "ordered columns"):
        names = [name.lower() for name in value]
        return sorted(names) if field.type == "columns" else names
    return value
