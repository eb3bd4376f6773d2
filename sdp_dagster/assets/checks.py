"""One asset check per expectation."""

from typing import Any

import dagster as dg

from sdp_runtime.result import RuleCount
from sdp_runtime.spec import Expectation

_EFFECTS = {
    "warn": "Rows that break it are kept.",
    "drop": "Rows that break it are dropped.",
    "fail": "A row that breaks it stops the table.",
    "quarantine": "Rows that break it move to the quarantine table.",
    "quarantine_copy": "It describes bad rows, which are copied to the quarantine table.",
}


def check_spec(key: dg.AssetKey, rule: Expectation) -> dg.AssetCheckSpec:
    return dg.AssetCheckSpec(
        rule.check,
        asset=key,
        # Indented, it is a code block whatever it holds.
        description=f"{_EFFECTS[rule.action]}\n\n    {' '.join(rule.condition.split())}",
        blocking=rule.action == "fail",
        metadata={"rule": rule.condition},
    )


def check_result(key: dg.AssetKey, rule: Expectation, count: RuleCount) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(asset_key=key, **_verdict(rule, count))


def check_evaluation(key: dg.AssetKey, rule: Expectation, count: RuleCount) -> dg.AssetCheckEvaluation:
    """The same, for outside a run."""
    return dg.AssetCheckEvaluation(asset_key=key, **_verdict(rule, count))


def _verdict(rule: Expectation, count: RuleCount) -> dict[str, Any]:
    numbers = {"passed_rows": count.passed, "failed_rows": count.failed} if count.exact else {}
    rows = f"{count.failed} of {count.passed + count.failed} rows" if count.exact else "An unknown number of rows"
    return {
        "check_name": rule.check,
        "passed": count.failed == 0,
        "severity": dg.AssetCheckSeverity.ERROR if rule.action == "fail" else dg.AssetCheckSeverity.WARN,
        "description": f"{rows} failed, as of {count.counted_at}.",
        "metadata": {"rule": rule.condition, **numbers, "counted_at": count.counted_at},
    }
