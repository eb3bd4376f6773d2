"""Which edits the onboarding sensor has dealt with, and what it should run next."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sdp_dagster.changes.plan import Dependants, TableChange, Version, plan
from sdp_dagster.onboarding.registry import Registry


@dataclass
class Decision:
    run: list[str] = field(default_factory=list)
    # Changes that only a person may start.
    held: list[TableChange] = field(default_factory=list)
    # Edited tables that are not dealt with yet: the held ones, and those below them.
    waiting: set[str] = field(default_factory=set)


def decide(registry: Registry, handled: Mapping[str, str], applied: Version) -> Decision:
    """`handled` holds the versions that need no more action. `applied` is what the tables last ran with."""
    observed = registry.observed
    edited = {name for name, version in registry.versions.items() if handled.get(name) != version} - observed
    changes = {change.name: change for change in plan(applied, Version.of(registry))}
    # On Spark a table changes its group freely.
    manual = {"full_refresh", "moved"} if registry.lakeflow else {"full_refresh"}
    stopped = [change for change in changes.values() if manual.intersection(change.kinds)]
    below = Dependants(registry.tables)
    blocked = set(below.of(change.name for change in stopped))
    wanted = {name for name in edited - blocked if _needs_run(changes.get(name), bool(registry.lakeflow))}
    selected = set(below.of(wanted)) - blocked - observed
    # A new table cannot fill from a source that has never been built.
    for table in reversed(list(registry.tables.values())):
        if table.name in selected:
            unbuilt = (name for name in table.upstream if name in registry.tables and name not in applied.tables)
            selected |= {n for name in unbuilt for n in (name, registry.tables[name].owner)} - observed
    run = [name for name in registry.tables if name in selected]
    return Decision(run, [change for change in stopped if change.name in edited], edited & blocked)


def _needs_run(change: TableChange | None, deployed: bool) -> bool:
    # What `deploy` has shipped has not therefore run.
    return deployed if change is None else bool({"added", "forward"}.intersection(change.kinds))
