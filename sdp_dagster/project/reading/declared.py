"""What a reader of onboarding or SQL files hands to the checks across tables."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from sdp_dagster.project.diagnostics import IGNORED_KEYS, Diagnostics
from sdp_runtime.spec import Location, Table


@dataclass(frozen=True)
class Declared:
    """A table, with the lines that later checks point at."""

    table: Table
    # By field name, or by the text of an expression.
    places: dict[str, Location] = field(default_factory=dict)
    # False if an error hides some of its columns.
    whole: bool = True
    # The parts of files that give its rules, each from a place to a line.
    rule_sources: tuple[tuple[Location, int], ...] = ()
    # The last part of its name, in the file's letter case.
    written: str = ""
    # A column list without types, which names the columns of its query in their order.
    labels: tuple[str, ...] = ()
    # Of its queries, for the conventions: where, and what the table does.
    loose_joins: list[tuple[Location, str]] = field(default_factory=list)

    def at(self, label: str) -> Location:
        return self.places.get(label, self.table.origin)


def with_ignored_keys(declared: list[Declared], diagnostics: Diagnostics) -> list[Declared]:
    by_file = defaultdict(list)
    for found in diagnostics.in_order():
        if found.severity == "warning" and found.code in IGNORED_KEYS:
            by_file[found.at.file].append(found)

    def completed(item: Declared) -> Declared:
        near = ((found, first, last) for first, last in item.rule_sources for found in by_file[first.file])
        keys = tuple(found.identity for found, first, last in near if first.line <= found.at.line <= last)
        return replace(item, table=replace(item.table, ignored_keys=keys)) if keys else item

    return list(map(completed, declared))
