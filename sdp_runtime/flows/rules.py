"""Expectations as columns: which rows break a rule, and where those rows go."""

from collections.abc import Iterable
from functools import reduce
from operator import and_, or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from sdp_runtime.flows.transform import Spelling, as_written, is_true
from sdp_runtime.spec import Expectation, Flow, Table

_FILTERED = "__sdp_filtered"


class Rules:
    """The rules and the row filter that apply to one flow.

    `judge` evaluates each once and the other methods read its verdicts, so a rule that looks at
    the clock cannot send one row both ways.
    """

    def __init__(self, table: Table, flow: Flow) -> None:
        self._cdc = flow.cdc
        # A quarantine table's filter comes after the rules, since it may look at `_errors`.
        self._predicate = None if table.quarantine_of else table.predicate
        rules = [r for r in table.expectations if flow.is_input or r.action != "quarantine_copy"]
        self._verdicts = {rule: f"__sdp_rule_{i}" for i, rule in enumerate(rules)}

    @property
    def expectations(self) -> list[Expectation]:
        return list(self._verdicts)

    @property
    def quarantines(self) -> bool:
        return bool(self._with("quarantine") or self._with("quarantine_copy"))

    def judge(self, rows: DataFrame, spelling: Spelling = as_written) -> DataFrame:
        """Adds a column per rule: true if the row breaks it, NULL if the row is exempt."""
        # Deletes and truncates often carry no payload, and dropping one would keep a dead row alive.
        removals = (is_true(spelling(text, rows)) for text in (self._cdc.removals if self._cdc else ()))
        is_removal = reduce(or_, removals, F.lit(False))
        if self._predicate:
            rows = rows.withColumn(_FILTERED, ~is_removal & ~is_true(spelling(self._predicate, rows)))
        holds = {rule: is_true(spelling(rule.condition, rows)) for rule in self._verdicts}
        return rows.select("*", *(self._breaks(r, holds[r], is_removal).alias(n) for r, n in self._verdicts.items()))

    def is_filtered(self) -> Column:
        return F.col(_FILTERED) if self._predicate else F.lit(False)

    def verdict(self, rule: Expectation) -> Column:
        return F.col(self._verdicts[rule])

    def is_quarantined(self) -> Column:
        copies = [self.verdict(rule) for rule in self._with("quarantine_copy")]
        return reduce(and_, copies) if copies else self._breaks_any(self._with("quarantine"))

    def is_dropped(self) -> Column:
        return self._breaks_any(self._with("drop")) & ~self._breaks_any(self._with("quarantine"))

    def is_kept(self) -> Column:
        return ~self._breaks_any(self._with("drop") + self._with("quarantine")) & ~self.is_filtered()

    def kept(self, judged: DataFrame) -> DataFrame:
        return judged.where(self.is_kept()).drop(_FILTERED, *self._verdicts.values())

    def enforced(self, rows: DataFrame) -> DataFrame:
        """The kept rows, for where nothing counts verdicts. A broken fail rule fails the query."""
        judged = self.judge(rows)
        for rule in self._with("fail"):
            stop = F.raise_error(F.lit(f"[EXPECTATION_VIOLATION] Violated expectations: '{rule.name}'."))
            judged = judged.where(F.when(self.verdict(rule), stop).otherwise(True))
        return self.kept(judged)

    def quarantined(self, judged: DataFrame) -> DataFrame:
        return self.with_errors(judged.where(self.is_quarantined()))

    def with_errors(self, rows: DataFrame) -> DataFrame:
        """Takes judged rows, and lists in `_errors` the broken rules that move a row."""
        errors = [
            F.when(
                self.verdict(rule), F.struct(F.lit(rule.name).alias("name"), F.lit(rule.condition).alias("expression"))
            )
            for rule in self._with("quarantine")
        ]
        if errors:
            rows = rows.withColumn("_errors", F.array_compact(F.array(*errors)))
        return rows.drop(_FILTERED, *self._verdicts.values())

    def _with(self, action: str) -> list[Expectation]:
        return [rule for rule in self._verdicts if rule.action == action]

    def _breaks(self, rule: Expectation, holds: Column, is_removal: Column) -> Column:
        if rule.action == "quarantine_copy":
            return holds
        # A quarantine table does not inherit the row filter, so its rules judge every row.
        exempt = is_removal if rule.action == "quarantine" else is_removal | self.is_filtered()
        return F.when(~exempt, ~holds)

    def _breaks_any(self, rules: Iterable[Expectation]) -> Column:
        return reduce(or_, (self.verdict(rule).eqNullSafe(True) for rule in rules), F.lit(False))
