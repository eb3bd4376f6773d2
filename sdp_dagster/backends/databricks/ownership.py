"""A table has one owning pipeline. Finds the tables that would change theirs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sdp_dagster.backends.databricks.directory import Directory
from sdp_dagster.backends.databricks.errors import Denied, Missing
from sdp_dagster.backends.databricks.workspace import Workspace
from sdp_runtime.flows.quoting import nested


@dataclass(frozen=True)
class Move:
    table: str
    source_id: str


class Ownership:
    def __init__(self, workspace: Workspace, directory: Directory) -> None:
        self._workspace = workspace
        self._directory = directory
        self._schemas: dict[str, dict[str, str | None]] = {}
        self._defined: dict[str, str] | None = None

    def moves(self, names: Sequence[str], destination: str | None) -> list[Move]:
        """Unity Catalog knows, where it lets us see the table. Otherwise our other pipelines' specs tell."""
        owners = {name: self._listed(name).get(name) or self.survey().get(name) for name in names}
        return [Move(name, owner) for name, owner in owners.items() if owner and owner != destination]

    def survey(self) -> dict[str, str]:
        if self._defined is None:
            ran = (remote for remote in self._directory.siblings() if remote.has_run)
            self._defined = {d.name: r.id for r in ran if r.deployment for d in r.deployment.datasets}
        return self._defined

    def _listed(self, name: str) -> dict[str, str | None]:
        schema = name.rpartition(".")[0]
        if schema not in self._schemas:
            try:
                tables = list(self._workspace.tables(*schema.split(".")))
            except (Missing, Denied):
                tables = []
            self._schemas[schema] = {
                f"{schema}.{t['name'].lower()}": t.get("properties", {}).get("pipelines.pipelineId")
                or t.get("pipeline_id")
                for t in tables
            }
        return self._schemas[schema]


def statement(table: str, destination: str) -> str:
    return f'ALTER STREAMING TABLE {nested(table)} SET TBLPROPERTIES("pipelines.pipelineId"="{destination}");'


def instructions(moves: Iterable[Move], destination: str, released: bool) -> str:
    """`released` says that our pipelines no longer define the tables."""
    moves = list(moves)
    sources = ", ".join(dict.fromkeys(move.source_id for move in moves))
    steps = [
        *([] if released else ["Run `sdp-dagster deploy`, which takes them out of the pipelines that it deployed."]),
        f"Stop any update of {sources}. If someone else's code defines the tables there, remove them from it.",
        "As the owner of both pipelines, run:" + "".join(f"\n     {statement(m.table, destination)}" for m in moves),
        "Run `sdp-dagster deploy` again.",
    ]
    names = ", ".join(move.table for move in moves)
    return (
        f"The owner of {names} would change from the pipeline {sources} to {destination}. "
        "Undo the change of mode or group, or name the owner under `pipeline_ids`. Or move the tables:"
    ) + "".join(f"\n  {number}. {step}" for number, step in enumerate(steps, 1))
