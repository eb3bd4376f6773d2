"""Stops a table whose edit needs a full refresh, and names the command that does it."""

import shlex
from collections.abc import Collection
from functools import cached_property

from sdp_dagster.changes.plan import Dependants, costs
from sdp_dagster.changes.resets import reset_reasons
from sdp_dagster.project.diagnostics import shown_file
from sdp_dagster.project.registry import Registry
from sdp_runtime.spec import Table


class Guard:
    """Decides whether a table may run with its edited spec."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def __call__(self, applied: Table, wanted: Table) -> str | None:
        """Why the table must not run as it is now written."""
        columns = self._registry.columns
        if applied == wanted or not (reasons := reset_reasons(applied, wanted, columns, columns)):
            return None
        tables = self._registry.tables
        reasons += costs(self._dependants.of([wanted.name], resetting=True), {**tables, wanted.name: applied}, tables)
        return (
            f"The edit to {wanted.name} needs a full refresh, and nothing was written. {' '.join(reasons)} "
            f"Undo it, or run: {self.command([wanted.name])}"
        )

    def command(self, names: Collection[str]) -> str:
        project = self._registry.project
        needed = [
            name for name in self._dependants.of(names, resetting=True) if not self._registry.tables[name].quarantine_of
        ]
        words = ["sdp-dagster", "materialize", shown_file(project.path), *project.flags()]
        return shlex.join([*words, "--select", ",".join(needed), "--full-refresh"])

    @cached_property
    def _dependants(self) -> Dependants:
        return Dependants(self._registry.tables)
