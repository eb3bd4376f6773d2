"""Reads a table's rule files into expectations."""

import sys
from dataclasses import replace
from pathlib import Path

from sdp_dagster.onboarding.blocks import check_keys
from sdp_dagster.onboarding.field_types import Field, Fields
from sdp_dagster.project.diagnostics import Diagnostics, Severity, quoted, shown
from sdp_dagster.project.documents.document import read_document
from sdp_dagster.project.expressions import sql
from sdp_dagster.project.names import dagster_name
from sdp_dagster.project.reading.block import Block
from sdp_runtime.spec import Expectation, Location
from sdp_runtime.spec.model import Action

# The block of a rule file for each action. If a file has both spellings, the first replaces the second.
BLOCKS: dict[Action, tuple[str, ...]] = {
    "warn": ("expect", "expect_all"),
    "drop": ("expect_or_drop", "expect_all_or_drop"),
    "fail": ("expect_or_fail", "expect_all_or_fail"),
    "quarantine_copy": ("expect_or_quarantine",),
}
_MAX_NAME = 1000
RULE_BLOCKS = Fields(
    "rules",
    (
        Field("expect", "map", "forward", "Rules whose failing rows are counted and kept.", old=("expect_or_warn",)),
        Field("expect_or_drop", "map", "forward", "Rules whose failing rows are dropped."),
        Field("expect_or_fail", "map", "forward", "Rules whose failing rows stop the table."),
        Field(
            "expect_or_quarantine",
            "map",
            "forward",
            "With the lakeflow engine these describe good rows, and a row that fails one moves to quarantine. "
            "Otherwise they describe bad rows, and a row that meets all is copied there.",
        ),
        *(
            Field(other, "map", "forward", f"Another spelling of {name}.")
            for name, *others in BLOCKS.values()
            for other in others
        ),
    ),
    otherwise="If it is a rule, put it inside a block such as `expect_or_fail`. Otherwise remove it.",
)


def read_rules(row: Block, layer: str) -> tuple[Expectation, ...]:
    original, engine = f"{layer}_data_quality_expectations_json_{{env}}", f"{layer}_quality_engine"
    rules_path, migration = f"{layer}_quality_rules_path_{{env}}", f"{layer}_quality_engine_migration"
    if row.choice(engine, ("lakeflow", "dqx")) == "dqx":
        row.error("not-supported", engine, "The quality engine dqx is not supported.", "Use lakeflow.")
        return ()
    if row.has(engine) or row.has(rules_path):
        row.require(engine, rules_path)
    if row.choice(migration, ("full_refresh",)):
        message = f'"{migration}" starts nothing: a full refresh happens only when it is asked for.'
        row.warning("no-effect", migration, message, "Remove it, and run with --full-refresh once.")
    for name in (original, rules_path):
        others = set(row.other_environments(name)) & row.scope.environments
        if others and not row.has(name):
            message = f'{row.subject}: "{row.key(name)}" is not set, so the rules of {min(others)} do not apply.'
            row.scope.diagnostics.note("missing-environment", row.origin, message, "Add it, if they should.")

    rules = _rules_in(row, original, flat=False)
    moving = [
        replace(r, action="quarantine") if r.action == "quarantine_copy" else r
        for r in _rules_in(row, rules_path, flat=True)
    ]
    if any(r.action == "quarantine" for r in moving) and any(r.action == "quarantine_copy" for r in rules):
        message = f'"{row.key(original)}" and "{row.key(rules_path)}" both have quarantine rules, of opposite meaning.'
        row.error("conflicting-settings", rules_path, message, "Keep those of the lakeflow engine.")
    _warn_about_copies(row, layer, rules)
    return with_unique_checks(row.scope.diagnostics, [*rules, *moving])


def _rules_in(row: Block, field: str, flat: bool) -> list[Expectation]:
    """With `flat`, the file may also hold quarantine rules without a block around them."""
    path = row.side_file(field)
    return (path and row.scope.once(f"rules-{flat}", path, lambda: _read(row, field, path, flat))) or []


def _read(row: Block, field: str, path: Path, flat: bool) -> list[Expectation] | None:
    root = read_document(row.scope.project.file_system, path, row.scope.diagnostics, row.at(field))
    if root is None:
        return None
    file = Block(root, row.scope, side_file=True)
    if isinstance(root.value, list) and len(root.value) == 1:
        file = Block(root.value[0], row.scope, side_file=True)
    if not file.members:
        if root.value:
            file.error("bad-value", "", "An expectation file must be a map.", "Start with `expect_or_drop:`.")
        else:
            # Someone may write `{}` on purpose. A file with no content is more likely a save that failed.
            severity: Severity = "error" if root.value is None else "warning"
            file.report(
                severity, "empty-file", root.at, "The file has no rules.", "Add some, or remove it from its rows."
            )
        return []
    if flat and all(isinstance(node.value, str) for node in file.members.values()):
        return _block_rules(file, "quarantine_copy")
    check_keys(file, RULE_BLOCKS)
    rules = []
    for action, names in BLOCKS.items():
        present = [name for name in names if name in file.members]
        if len(present) > 1 and file.has(present[1]):
            message = f'"{present[0]}" replaces "{present[1]}", whose rules have no effect.'
            file.warning("no-effect", present[1], message, f'Move them into "{present[0]}".')
        if present and (block := file.block(present[0])):
            rules += _block_rules(block, action)
    return rules


def _block_rules(block: Block, action: Action) -> list[Expectation]:
    rules = []
    for name in block.members:
        condition = block.predicate(name) if block.require(name) else None
        if len(name) > _MAX_NAME:
            block.error("bad-name", name, f"The name {quoted(name)} has over {_MAX_NAME} characters.", "Shorten it.")
        elif condition and sql.has_subquery(condition):
            block.error("bad-sql", name, f"The rule {quoted(name)} has a subquery.", "Use only the row's own columns.")
        elif condition:
            rules.append(Expectation(name, condition, action, dagster_name(name), block.at(name)))
    return rules


def _warn_about_copies(row: Block, layer: str, rules: list[Expectation]) -> None:
    copies = [rule for rule in rules if rule.action == "quarantine_copy"]
    good = {sql.shape(rule.condition) for rule in rules if rule.action != "quarantine_copy"} - {None}
    engine = f'set "{layer}_quality_engine" to lakeflow'
    if len(copies) > 1:
        row.scope.diagnostics.warning(
            "quarantine-form",
            copies[1].origin,
            f"A row is quarantined only if all {len(copies)} rules of expect_or_quarantine are true for it.",
            f"Join them with OR in one rule, or {engine}.",
        )
    for rule in copies:
        if sql.shape(rule.condition) in good or sql.looks_like_good_rows(rule.condition, rule.name):
            row.scope.diagnostics.warning(
                "quarantine-form",
                rule.origin,
                f"The rule {quoted(rule.name)} seems to describe good rows, and the rows that meet it are quarantined.",
                f"Negate it, or {engine}.",
            )
    if copies and row.has(f"{layer}_append_flows"):
        message = "expect_or_quarantine does not see the rows of append flows."
        row.warning("quarantine-form", f"{layer}_append_flows", message, f"To cover them, {engine}.")


def with_unique_checks(diagnostics: Diagnostics, rules: list[Expectation]) -> tuple[Expectation, ...]:
    """Makes sure that no two rules of a table become the same Dagster check."""
    by_check: dict[str, Expectation] = {}
    for rule in rules:
        # A quarantine rule may repeat the name of the drop rule that it pairs with.
        if (
            rule.check in by_check
            and rule.action.startswith("quarantine")
            and by_check[rule.check].action != rule.action
        ):
            rule = replace(rule, check=f"{rule.check}_quarantine")
        if (other := by_check.setdefault(rule.check, rule)) is not rule:
            diagnostics.error(
                "duplicate-name" if other.name == rule.name else "name-collision",
                rule.origin,
                f"The rules {quoted(rule.name)} and {quoted(other.name)} ({shown(other.origin)}) "
                f"would both be the check {rule.check}.",
                "Rename one.",
            )
    return tuple(by_check.values())


def rule_sources(row: Block, layer: str) -> tuple[tuple[Location, int], ...]:
    """Where a slip can cost a table its rules or its filter: its row and side files, each from a line to a line."""
    fields = [f"{layer}_data_quality_expectations_json_{{env}}", f"{layer}_quality_rules_path_{{env}}"]
    is_transformed = layer == "silver" and not row.has("silver_cdc_apply_changes_flows")
    fields += ["silver_transformation_json_{env}"] if is_transformed else []
    last = max((node.at.line for node in row.members.values()), default=row.origin.line)
    return (row.origin, last), *((Location(str(path)), sys.maxsize) for path in map(row.side_file, fields) if path)
