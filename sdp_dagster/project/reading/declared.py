"""What a reader of onboarding or SQL files hands to the checks across tables."""

from dataclasses import dataclass, field

from sdp_runtime.spec import Location, Table


@dataclass(frozen=True)
class Declared:
    """A table, with the lines that later checks point at."""

    table: Table
    # By field name, or by the text of an expression.
    places: dict[str, Location] = field(default_factory=dict)
    # False if an error hides some of its columns.
    whole: bool = True
    # The last part of its name, in the file's letter case.
    written: str = ""
    # A column list without types, which names the columns of its query in their order.
    labels: tuple[str, ...] = ()
    # Of its queries, for the conventions: where, and what the table does.
    loose_joins: list[tuple[Location, str]] = field(default_factory=list)

    def at(self, label: str) -> Location:
        return self.places.get(label, self.table.origin)
