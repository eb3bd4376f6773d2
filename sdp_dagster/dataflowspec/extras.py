"""What a table's spec says and the DataflowSpec tables have no column for.

None of it overrides a column. An original spelling is used only while the column still has the value that was
made from it, so `import` never undoes an edit to the table.
"""

from dataclasses import dataclass, field
from typing import Any

from sdp_dagster.dataflowspec.layout import as_json, present
from sdp_runtime.spec.codec import encode


@dataclass
class Extras:
    """The JSON under the key `sdp_dagster` of a row's `targetDetails`."""

    # The values of the onboarding fields that have no column, by name. They are stored beside the attributes below.
    fields: dict[str, Any] = field(default_factory=dict)
    # Whether the table's group runs as one pipeline.
    combined: bool = False
    # Whether `selectExp` is `*` only because there is no transformation.
    no_select: bool = False
    # The drop rules that stand for quarantine rules of the lakeflow engine, and their own names.
    moving_rules: dict[str, str] = field(default_factory=dict)
    # A stored path, and how the files spell it.
    paths: dict[str, str] = field(default_factory=dict)
    # A sink's stored filter, and the list that it was joined from.
    filters: dict[str, list[str]] = field(default_factory=dict)
    # By flow, the DDL that its schema JSON does not give back.
    ddl: dict[str, str] = field(default_factory=dict)
    # The names of the settings in sdp.yml that the rows depend on.
    settings: list[str] = field(default_factory=list)

    def text(self) -> str | None:
        stored = encode(self)
        return as_json(present(stored.pop("fields") | stored))
