"""How many failed rows a check puts up with. Tolerances report, and never block."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from sdp_dagster.project.diagnostics import Diagnostics, closest, quoted
from sdp_dagster.project.project import Project
from sdp_dagster.project.settings.models import Tolerance
from sdp_dagster.result import RuleCount
from sdp_runtime.spec import Expectation, Table

# By table and check.
Tolerances = Mapping[tuple[str, str], Tolerance]


@dataclass(frozen=True, slots=True)
class Verdict:
    """Whether a check passes."""

    passed: bool
    # How serious it is if the check fails.
    is_error: bool


def verdict(rule: Expectation, count: RuleCount, tolerance: Tolerance | None) -> Verdict:
    if tolerance is None or not count.exact:
        return Verdict(count.failed == 0, rule.action == "fail")
    is_error = tolerance.error_above is not None and _exceeds(count, tolerance.error_above)
    return Verdict(not is_error and not _exceeds(count, tolerance.warn_above), is_error)


def _exceeds(count: RuleCount, limit: str) -> bool:
    if limit.endswith("%"):
        return count.failed * 100 > Fraction(limit[:-1]) * (count.passed + count.failed)
    return count.failed > int(limit)


def read_tolerances(project: Project, tables: Mapping[str, Table], whole: bool, diagnostics: Diagnostics) -> Tolerances:
    """`whole` says that `tables` are all that the project has."""
    found: dict[tuple[str, str], Tolerance] = {}
    by_name = defaultdict(list)
    for table in tables.values() if project.settings.tolerances else ():
        by_name[table.name].append(table)
        # A name without its catalog holds for every target.
        by_name[table.name.partition(".")[2]].append(table)
    for written, rules in project.settings.tolerances.items():
        at = project.settings_file.at("tolerances", written)
        name = project.filled_at(written, at).lower()
        matches = by_name[name]
        if whole and not matches:
            near = closest(name, tables, 0.6)
            fix = f"Did you mean {near}?" if near else "Write schema.table or catalog.schema.table."
            diagnostics.error("unknown-table", at, f"No row defines the table {quoted(name)}.", fix)
        for table in matches:
            for label, tolerance in rules.items():
                at = project.settings_file.at("tolerances", written, label)
                named = [r for r in table.checks if label == r.check] or [r for r in table.checks if label == r.name]
                if not named and whole:
                    fix = f"Its checks are: {', '.join(rule.check for rule in table.checks) or 'none'}."
                    diagnostics.warning("no-effect", at, f"{table.name} has no rule {quoted(label)}.", fix)
                elif any(rule.action == "fail" for rule in named):
                    message = f"{quoted(label)} is a fail rule, which stops {table.name} at the first bad row."
                    diagnostics.error("conflicting-settings", at, message, "Make it a drop rule, or remove this.")
                found |= {(table.name, rule.check): tolerance for rule in named}
    return found
