"""Checks the keys of a block, and reads its values, as the table of fields describes them."""

from collections.abc import Callable, Iterable
from typing import Any

from sdp_dagster.onboarding.field_types import Choice, Field, Fields
from sdp_dagster.onboarding.row_filters import read_row_filter
from sdp_dagster.onboarding.sources.options import table_properties
from sdp_dagster.project.diagnostics import closest, quoted
from sdp_dagster.project.reading.block import Block
from sdp_runtime.spec.quoting import path_parts


def _comments(owner: Block, key: str) -> dict[str, str]:
    block = owner.block(key)
    found = {".".join(path_parts(name)): block.text(name, prose=True) for name in block.members} if block else {}
    return {name: text for name, text in found.items() if text}


# The lists whose names may lead into a struct.
_INTO_STRUCTS = ("sequence_by", "cluster_by")
_READERS: dict[object, Callable[[Block, str], object]] = {
    "text": Block.text,
    "prose": lambda block, key: block.text(key, prose=True),
    "path": Block.path,
    "predicate": Block.predicate,
    "row filter": read_row_filter,
    "flag": Block.flag,
    "columns": Block.columns,
    "ordered columns": Block.columns,
    "expressions": lambda block, key: tuple(block.expressions(key, select=True)),
    "predicates": lambda block, key: tuple(block.expressions(key)),
    "map": Block.options,
    "properties": lambda block, key: table_properties(block.block(key)),
    "comments": _comments,
}


def read_fields(block: Block, fields: Iterable[Field], layer: str = "") -> dict[str, Any]:
    """The values that the block gives, by the attribute of the spec that gets each. The others keep their defaults."""
    values: dict[str, Any] = {}
    for field in fields:
        if field.spec and field.applies_to(layer) and block.has(key := field.key(layer)):
            kind = field.type
            if isinstance(kind, Choice):
                values[field.spec] = block.choice(key, kind.words)
            elif field.spec in _INTO_STRUCTS:
                values[field.spec] = block.columns(key, paths=True)
            else:
                values[field.spec] = _READERS[kind](block, key)
    return values


def check_keys(block: Block, known: Fields) -> None:
    """Reports each key that has no effect, and each required one that is missing."""
    env = block.scope.project.env
    for key in (key for key in block.members if key not in known.plain):
        stem, suffix = known.split(key)
        if key in known.fixes:
            if block.has(key):
                _report_unknown(block, key, known, known.fixes[key])
        elif stem and (suffix == env or suffix in block.scope.environments):
            continue
        elif stem and not (suffix and (suffix.endswith(f"_{env}") or closest(key, known.plain, 0.85))):
            if not suffix or not block.has(f"{stem}_{env}"):
                message = f'"{key}" has no effect: no source or target uses the environment {quoted(suffix)}.'
                message = message if suffix else f'"{key}" names no environment, so it has no effect.'
                block.warning("missing-environment", key, message, f'Rename it to "{stem}_{env}".')
                block.misspelt(key, f"{stem}_{env}")
        elif inner := next((name for name, fields in known.inner.items() if key in fields), None):
            _report_unknown(block, key, known, f'Move it into "{inner}".')
        else:
            near = closest(key, map(block.key, known.names))
            fix = f'Rename it to "{near}".' if near else known.otherwise
            _report_unknown(block, key, known, fix)
            block.misspelt(key, near or "")
    block.require(*known.required)


def _report_unknown(block: Block, key: str, known: Fields, fix: str) -> None:
    if any(word in f"{key} {fix}".lower() for word in ("row_filter", "column_mask")):
        message = f"{quoted(key)} is not a field, so the data that it should protect would be open."
        block.error("security-field", key, message, fix)
    else:
        message = f"{quoted(key)} is not a field here, and has no effect."
        block.report(known.severity, "unknown-field", block.at(key), message, fix)
