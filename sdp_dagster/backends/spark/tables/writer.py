"""Takes one flow's batches through its rules into the table and the quarantine table."""

from collections.abc import Callable
from contextlib import nullcontext
from datetime import UTC, datetime

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from sdp_dagster.backends.spark.context import TableReport
from sdp_dagster.backends.spark.errors import RuleViolation, describe
from sdp_dagster.backends.spark.json_paths import for_spark
from sdp_dagster.backends.spark.tables.caching import held
from sdp_dagster.backends.spark.tables.cdc import ChangeApplier
from sdp_dagster.backends.spark.tables.outbox import Outbox
from sdp_dagster.backends.spark.tables.output import Output
from sdp_dagster.backends.spark.tables.samples import Samples
from sdp_dagster.backends.spark.tables.snapshot import SnapshotApplier
from sdp_dagster.backends.spark.tables.stateless import check_stateless
from sdp_dagster.backends.spark.warehouse.delta.log import last_commit
from sdp_dagster.backends.spark.warehouse.delta.table import DeltaTable, Txn
from sdp_dagster.backends.spark.warehouse.erasures import without_erased
from sdp_dagster.backends.spark.warehouse.state import rule_key
from sdp_dagster.backends.spark.warehouse.storage import AnyPath
from sdp_dagster.errors import FULL_REFRESH, EngineError
from sdp_dagster.result import RuleCount
from sdp_runtime.flows.rules import Rules
from sdp_runtime.flows.snapshots import SnapshotVersion
from sdp_runtime.flows.transform import column, input_view, is_true, with_audit
from sdp_runtime.spec import Expectation, Flow, Table
from sdp_runtime.spec.formats import format_of
from sdp_runtime.spec.quoting import path_parts

Applier = ChangeApplier | SnapshotApplier | None
# Counts the rows that the quarantine table's own filter leaves out.
QUARANTINE_FILTERED = "quarantine_filtered"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def apply_rules(view: DataFrame, rules: Rules) -> DataFrame:
    """An input view, judged. An error names its rule."""
    try:
        return rules.judge(view, for_spark)
    except AnalysisException:
        for rule in rules.expectations:
            try:
                view.where(is_true(for_spark(rule.condition, view)))
            except AnalysisException as error:
                raise EngineError(
                    f"The rule {rule.name} ({rule.origin}) cannot be evaluated: {describe(error)}"
                ) from error
        raise


def is_sampled(table: Table, rule: Expectation) -> bool:
    return rule.action in ("drop", "fail") or (rule.action == "warn" and table.cdc is not None)


def stored_in_quarantine(rows: DataFrame, table: Table) -> DataFrame:
    return with_audit(rows.where(for_spark(table.predicate, rows)) if table.predicate else rows, table)


class FlowWriter:
    """Applies the rules to one flow's batches, and writes the rows."""

    def __init__(
        self,
        flow: Flow,
        main: Output,
        quarantine: Output | None,
        cdc_log: AnyPath,
        report: TableReport,
        before_write: Callable[[Txn, dict[str, RuleCount], bool], None],
        samples_all: bool = False,
    ) -> None:
        """Without `samples_all`, failing rows are sampled only where no table has them as the rule saw them."""
        self._samples_all = samples_all
        self._flow = flow
        self._main = main
        self._cdc_log = cdc_log
        self._rules = Rules(main.spec, flow)
        self._quarantine = quarantine if self._rules.quarantines else None
        self._report = report
        self._before_write = before_write
        self._is_checked = False
        self._replaces = flow.kind == "materialized"

    def replace_all(self) -> None:
        """From now on, each batch has all the table's rows."""
        if self._flow.cdc or len(self._main.spec.flows) > 1:
            raise EngineError(
                "Its aggregate gives all rows anew each time, which CDC or a table with several flows cannot take.",
                "Group by a window of a column with a watermark, or give the aggregate a table of its own.",
            )
        self._replaces = True

    def prepare(self, like: DataFrame) -> None:
        """Creates or updates the tables for a source that has no new rows."""
        self._admit(self._judged(like), self._applier(None), {})

    def write(self, rows: DataFrame, txn: Txn, version: SnapshotVersion | None = None) -> None:
        outbox = Outbox(rows.sparkSession, self._cdc_log.parent, txn)
        self._settle(rows.sparkSession, outbox, txn)
        # Counting cached rows, unlike observing a write, also works when Delta skips a replay.
        judged, applier = self._judged(rows), self._applier(version)
        with nullcontext(judged) if self._is_as_good_as_cached(judged) else held(judged) as judged:
            counts, verdicts = self._count(judged, applier)
            self._sample(judged, verdicts)
            self._stop_if_broken(counts, verdicts)
            kept, quarantined = self._admit(judged, applier, counts)
            # A replay without rows leaves the counts of what was written.
            if counts["rows_read"] or not self.has_written(rows.sparkSession, txn):
                self._before_write(txn, verdicts, self._replaces)
            counts["rows_read"] = rows.count() if self._flow.where or self._flow.transform else counts["rows_read"]
            to_write = counts.pop("kept")
            if (to_write or applier) and quarantined is not None and counts["rows_quarantined"]:
                outbox.keep(quarantined)
            if applier:
                applier.apply(kept, txn)
            elif self._replaces:
                self._main.overwrite(kept)
                counts["rows_written"] = to_write
            elif to_write:
                self._main.append(kept, txn.step("main"))
                counts["rows_written"] = to_write
            if self._quarantine and quarantined is not None and counts["rows_quarantined"]:
                if self._quarantine.spec.predicate:
                    counts[QUARANTINE_FILTERED] = counts["rows_quarantined"] - quarantined.count()
                    counts["rows_quarantined"] -= counts[QUARANTINE_FILTERED]
                self._quarantine.append(quarantined, txn.step("quarantine"))
            outbox.clear()
            self._report.counts.update(counts)

    def has_written(self, spark: SparkSession, txn: Txn) -> bool:
        paths = {"main": self._main.path, "log": self._cdc_log}
        paths |= {"quarantine": self._quarantine.path} if self._quarantine else {}
        return any(last_commit(path) and DeltaTable(spark, path).holds(txn.step(step)) for step, path in paths.items())

    def _settle(self, spark: SparkSession, outbox: Outbox, txn: Txn) -> None:
        """Gives the quarantine table what a killed run owes it."""
        if outbox.exists() and (quarantine := self._quarantine) and self.has_written(spark, txn):
            step = txn.step("quarantine")
            # If it has them, the outbox may be half removed.
            if not (quarantine.exists and quarantine.delta(spark).holds(step)):
                quarantine.append(quarantine.admit(outbox.read(), appending=True), step)
        outbox.clear()

    def _judged(self, rows: DataFrame) -> DataFrame:
        if not self._is_checked:
            check_stateless(rows, self._main.spec, self._flow)
            self._is_checked = True
        view = input_view(rows, self._main.spec, self._flow, for_spark)
        return apply_rules(without_erased(view, self._report.erasures), self._rules)

    def _sample(self, judged: DataFrame, verdicts: dict[str, RuleCount]) -> None:
        rules = (r for r in self._rules.expectations if self._samples_all or is_sampled(self._main.spec, r))
        if broken := {rule_key(r): judged.where(self._rules.verdict(r)) for r in rules if verdicts[rule_key(r)].failed}:
            Samples(self._cdc_log.parent).add(broken)

    def _is_as_good_as_cached(self, judged: DataFrame) -> bool:
        """The file reader has cached its rows. Rules can be run on them again, if they look at no clock or dice."""
        flow, jvm = self._flow, judged.sparkSession._jvm
        if not format_of(flow.source).lists_files or flow.select or flow.where or flow.transform or flow.query:
            return False
        plan = judged._jdf.queryExecution().analyzed()
        clock = getattr(jvm, "org.apache.spark.sql.catalyst.trees.TreePattern").CURRENT_LIKE()
        return bool(plan.deterministic() and not plan.containsPattern(clock))

    def _applier(self, version: SnapshotVersion | None) -> Applier:
        cdc = self._flow.cdc and self._main.spec.merging(self._flow.cdc)
        if cdc and version is not None:
            return SnapshotApplier(cdc, self._main, self._report, version)
        return ChangeApplier(cdc, self._main, self._cdc_log, self._report) if cdc else None

    def _admit(self, judged: DataFrame, applier: Applier, counts: dict[str, int]) -> tuple[DataFrame, DataFrame | None]:
        kept = with_audit(self._numbered(self._rules.kept(judged)), self._main.spec)
        if self._replaces:
            return kept, None
        kept = applier.prepare(kept) if applier else self._main.admit(kept, bool(counts.get("kept")))
        if self._quarantine is None:
            return kept, None
        quarantined = stored_in_quarantine(self._rules.quarantined(judged), self._quarantine.spec)
        return kept, self._quarantine.admit(quarantined, bool(counts.get("rows_quarantined")))

    def _numbered(self, rows: DataFrame) -> DataFrame:
        """Fills the identity columns. A batch that comes again is skipped, so its numbers are not given twice."""
        for name, (start, step) in self._main.spec.identities.items():
            stored = self._main.delta(rows.sparkSession).read() if self._main.exists and not self._replaces else rows
            last = stored.agg((F.max if step > 0 else F.min)(column(name))).collect()[0][0]
            place = F.row_number().over(Window.orderBy(F.monotonically_increasing_id())).cast("bigint")
            rows = rows.withColumn(name, place * step + (start - step if last is None else last))
        return rows

    def _count(self, judged: DataFrame, applier: Applier) -> tuple[dict[str, int], dict[str, RuleCount]]:
        rules = self._rules
        measures = {
            "rows_read": F.lit(True),
            "kept": rules.is_kept(),
            "rows_dropped": rules.is_dropped(),
            "rows_quarantined": rules.is_quarantined(),
        }
        measures |= {"rows_filtered": rules.is_filtered()} if self._main.spec.predicate else {}
        for name, measure in applier.measures(judged).items() if applier else ():
            measures[name] = measure & rules.is_kept()
        verdicts = [v for r in rules.expectations for v in (~rules.verdict(r), rules.verdict(r))]
        row = iter(judged.agg(*map(F.count_if, [*measures.values(), *verdicts])).collect()[0])
        counts, counted_at = {name: next(row) for name in measures}, now()
        return counts, {rule_key(r): RuleCount(next(row), next(row), counted_at) for r in rules.expectations}

    def _stop_if_broken(self, counts: dict[str, int], verdicts: dict[str, RuleCount]) -> None:
        broken = [
            f"the rule {rule.name} ({rule.condition}) failed on {failed} of {counts['rows_read']} rows"
            for rule in self._rules.expectations
            if rule.action == "fail" and (failed := verdicts[rule_key(rule)].failed)
        ]
        source = self._flow.source
        if broken:
            if self._flow.kind == "snapshot":
                fix = "Correct the rule or the snapshot, and run again."
            elif self._flow.is_batch_query:
                fix = "Correct the rule, the query or what it reads, and run again."
            elif source.table:
                undo = f"`rewind` {source.table} to before the run that brought the rows (see `history`)"
                fix = f"Correct the rule, or {undo}, or correct them there and run {FULL_REFRESH}."
            elif format_of(source).lists_files:
                fix = "Correct the rule, or correct or remove the file, and run again."
            else:
                fix = "The same batch comes again. Correct the rule, or make it a drop or quarantine rule."
            raise RuleViolation(f"expect_or_fail: {'; '.join(broken)}. The batch wrote nothing.", fix, verdicts)
        sequence = self._flow.cdc.sequence_by if self._flow.cdc else ()
        names = (name for parts in map(path_parts, map(str.lower, sequence)) for name in (parts[0], ".".join(parts)))
        if counts.get("lacks_sequence") and (misfit := next(filter(None, map(self._report.misfits.get, names)), None)):
            raise EngineError(
                f"A change whose sequence cannot be read would lose to older ones. {misfit}", "Nothing was written."
            )
        counts.pop("lacks_sequence", 0)
        if self._flow.cdc and (outside := counts.pop("outside_where", 0)):
            raise EngineError(
                f"The CDC block's `where` ({self._flow.cdc.where}) is not true for {outside} of the changes.",
                "It is a promise about the source and filters nothing. Widen it, or filter with a drop rule.",
            )
