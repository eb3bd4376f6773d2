"""Where the rows are that broke a rule, on any backend."""

from sdp_runtime.lakeflow.plan import strict
from sdp_runtime.spec import Expectation, Table
from sdp_runtime.spec.quoting import literal

# Stands for a check's name beside a malformed record.
MALFORMED = "malformed"


def failing_rows(table: Table, rule: Expectation) -> tuple[str, str]:
    """The table that holds them, and the condition. A dropped row is in none, and this finds nothing."""
    if rule.action == "quarantine" and table.quarantine:
        return table.quarantine, f"array_contains(_errors.name, {literal(rule.name)})"
    if rule.action == "quarantine_copy":
        return table.quarantine or table.name, strict(rule.condition)
    return table.name, f"NOT {strict(rule.condition)}"
