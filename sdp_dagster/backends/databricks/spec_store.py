"""DataflowSpec tables through the SQL Statement API."""

from contextlib import suppress
from itertools import takewhile
from typing import Any

from sdp_dagster.backends.databricks.client.clock import Clock
from sdp_dagster.backends.databricks.client.errors import Throttled, Unanswered, WorkspaceError
from sdp_dagster.backends.databricks.client.workspace import Json, Workspace
from sdp_dagster.backends.databricks.updates.redaction import redacted
from sdp_dagster.dataflowspec.destination import SpecTable
from sdp_dagster.project.settings.models import Target
from sdp_runtime.spec.quoting import nested

_NO_SCHEMA = "[SCHEMA_NOT_FOUND]"
_NO_TABLE = "[TABLE_OR_VIEW_NOT_FOUND]"


class WarehouseStore:
    """Reads and writes the DataflowSpec tables through a SQL warehouse."""

    limit: int | None = 16 << 20

    def __init__(self, workspace: Workspace, warehouse_id: str, target: Target) -> None:
        self._workspace, self._warehouse_id = workspace, warehouse_id
        self._clock = Clock(target.poll_seconds, target.timeout_minutes)
        workspace.greet()

    def sql_name(self, table: SpecTable) -> str:
        return nested(table.name)

    def columns(self, table: SpecTable) -> list[str] | None:
        try:
            described = self.query(f"DESCRIBE TABLE {self.sql_name(table)}")
        except WorkspaceError as error:
            if _NO_TABLE in str(error) or _NO_SCHEMA in str(error):
                return None
            raise
        # Headings and the partitioning follow the columns.
        return list(takewhile(lambda name: name and not name.startswith("#"), (row[0] for row in described)))

    def query(self, statement: str) -> list[list[Any]]:
        answer = self._finished(statement, once=False)
        if answer.get("manifest", {}).get("truncated"):
            raise WorkspaceError("The SQL warehouse cut its answer short.", "Import one layer at a time.")
        return list(self._workspace.statement_rows(answer))

    def change(self, table: SpecTable, statement: str) -> None:
        try:
            self._finished(statement, once=True)
        except Unanswered as error:
            raise WorkspaceError(str(error), f"{table.name} may have been written. It is safe to run again.") from None
        except WorkspaceError as error:
            if _NO_SCHEMA not in str(error):
                raise
            # Only now, since it takes a privilege that writing the tables does not.
            self.query(f"CREATE SCHEMA IF NOT EXISTS {nested(table.name.rpartition('.')[0])}")
            self._finished(statement, once=True)

    def _finished(self, statement: str, once: bool) -> Json:
        answer: Json = {}
        try:
            for _ in self._clock.ticks():
                with suppress(Throttled):
                    answer = (
                        self._workspace.statement(answer["statement_id"])
                        if answer
                        else self._workspace.start_statement(self._warehouse_id, statement, once)
                    )
                if answer and answer["status"]["state"] not in ("PENDING", "RUNNING"):
                    break
        except BaseException:
            if answer:
                with suppress(WorkspaceError):
                    self._workspace.cancel_statement(answer["statement_id"])
            raise
        status = answer["status"]
        if status["state"] != "SUCCEEDED":
            cause = redacted(status.get("error", {}).get("message") or f"It is {status['state'].lower()}.")
            raise WorkspaceError(f"{statement.split()[0]} failed on the SQL warehouse {self._warehouse_id}: {cause}")
        return answer
