"""What the DataflowSpec tables need from the place that holds them."""

from typing import Any, Protocol

from sdp_dagster.dataflowspec.destination import SpecTable


class SpecStore(Protocol):
    """Runs SQL on the DataflowSpec tables, in local Spark or in a SQL warehouse."""

    # The longest statement that it takes, in bytes.
    limit: int | None

    def sql_name(self, table: SpecTable) -> str: ...

    def columns(self, table: SpecTable) -> list[str] | None:
        """None if there is no such table."""

    def query(self, statement: str) -> list[list[Any]]: ...

    def change(self, table: SpecTable, statement: str) -> None: ...
