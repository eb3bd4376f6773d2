"""The interface of a backend."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Protocol

from sdp_runtime.result import RuleCount, TableResult
from sdp_runtime.spec import Pipeline, Table


class Backend(Protocol):
    def request_full_refresh(self, names: Collection[str], run_id: str) -> None:
        """Marks tables to start over when they next run. Asking again with one id changes nothing."""

    def run(
        self, pipeline: Pipeline, selection: Collection[str], on_start: Callable[[str], None]
    ) -> Iterator[TableResult]:
        """One result per selected table and its quarantine partner, parents first."""

    def applied_tables(self) -> Collection[Table]:
        """The spec that each stored table last ran with."""

    def recorded_checks(self, table: Table) -> Mapping[str, RuleCount]:
        """The last counts, without running anything."""
