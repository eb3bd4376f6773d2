"""Turns expectations into the column `dataQualityExpectations`, and back.

The lakeflow engine moves a failing row to quarantine, which SDP-META 0.1.0 cannot do. So such a "moving" rule is
stored as a drop rule, beside one quarantine rule that is true where any of them fails.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from sdp_dagster.dataflowspec.layout import conjunction, present
from sdp_dagster.onboarding.rules import BLOCKS
from sdp_runtime.spec import Expectation

_DROP, _QUARANTINE = "expect_or_drop", "expect_or_quarantine"


def stored_rules(rules: tuple[Expectation, ...]) -> tuple[dict[str, Any], dict[str, str]]:
    """The blocks, and the drop rules in them that stand for moving rules."""
    blocks = {names[0]: {r.name: r.condition for r in rules if r.action == action} for action, names in BLOCKS.items()}
    taken = {rule.name for rule in rules if rule.action != "quarantine"}
    moving = {rule.check if rule.name in taken else rule.name: rule for rule in rules if rule.action == "quarantine"}
    if moving:
        blocks[_DROP] |= {key: rule.condition for key, rule in moving.items()}
        blocks[_QUARANTINE] = _any_fails(rule.condition for rule in moving.values())
    return present(blocks), {key: rule.name for key, rule in moving.items()}


def with_moving_rules(blocks: Mapping[str, Any], moving: Mapping[str, str]) -> dict[str, Any] | None:
    """The rule file of the lakeflow engine, or None if the blocks have been edited out of that shape."""
    drops = dict(blocks.get(_DROP, {}))
    conditions = {name: drops.pop(key) for key, name in moving.items() if key in drops}
    if len(conditions) < len(moving) or blocks.get(_QUARANTINE) != _any_fails(conditions.values()):
        return None
    return present({**blocks, _DROP: drops, _QUARANTINE: conditions})


def _any_fails(conditions: Iterable[str]) -> dict[str, str]:
    return {"fails_a_quarantine_rule": f"NOT coalesce({conjunction(list(conditions))}, false)"}
