"""Hashes of specs. Fields at their default are left out, so adding a field changes no hash."""

import hashlib
import json
from dataclasses import Field, replace
from typing import Any

from sdp_runtime.spec.codec import default_of, encode
from sdp_runtime.spec.model import Table


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def spec_hash(table: Table) -> str:
    """Covers all that the files say about a table, but not where they say it."""
    return digest(encode(table, _is_set))


def code_version(table: Table) -> str:
    """Covers what decides a table's rows."""
    idle = ("warn",) if table.quarantine_of else ("warn", "quarantine_copy")
    rules = sorted((e for e in table.expectations if e.action not in idle), key=lambda e: e.name)
    flows = sorted(table.flows, key=lambda flow: flow.name or "")
    essence = replace(table, expectations=tuple(rules), flows=tuple(flows))
    return digest(encode(essence, lambda f, value: _is_set(f, value) and "descriptive" not in f.metadata))


def _is_set(field: Field[Any], value: Any) -> bool:
    return field.compare and value != default_of(field)
