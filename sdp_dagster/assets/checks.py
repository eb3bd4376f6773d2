"""One asset check per expectation."""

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
    return dg.AssetCheckResult(
        asset_key=key,
        check_name=rule.check,
        passed=count.failed == 0,
        severity=dg.AssetCheckSeverity.ERROR if rule.action == "fail" else dg.AssetCheckSeverity.WARN,
        description=f"{count.failed} of {count.passed + count.failed} rows failed, as of {count.counted_at}.",
        metadata={
            "rule": rule.condition,
            "passed_rows": count.passed,
            "failed_rows": count.failed,
            "counted_at": count.counted_at,
        },
    )
