"""A table has one owning pipeline. Finds the tables that would change theirs."""

from collections.abc import Sequence
from dataclasses import dataclass

from sdp_dagster.backends.databricks.client.errors import Denied, Missing
from sdp_dagster.backends.databricks.client.workspace import Workspace
from sdp_dagster.backends.databricks.deploy.directory import Directory
from sdp_runtime.lakeflow.dataset import Dataset
from sdp_runtime.spec.quoting import nested


@dataclass(frozen=True)
class Move:
    """A table that has to pass from one pipeline to another."""

    table: str
    source_id: str
    # With its name, if we may see that.
    source: str
    is_view: bool


class Ownership:
    """Knows which pipeline owns each table, and moves tables between pipelines."""

    def __init__(self, workspace: Workspace, directory: Directory) -> None:
        self._workspace = workspace
        self._directory = directory
        self._schemas: dict[str, dict[str, str | None]] = {}
        self._labels: dict[str, str] = {}
        self._defined: dict[str, str] | None = None

    def moves(self, datasets: Sequence[Dataset], destination: str | None) -> list[Move]:
        """Unity Catalog knows, where it lets us see the table. Otherwise our other pipelines' specs tell."""
        # A private table is in no catalog, and is built anew in another pipeline.
        published = (dataset for dataset in datasets if not dataset.table.private)
        owners = [(d, self._listed(d.name).get(d.name) or self.survey().get(d.name)) for d in published]
        return [Move(d.name, id, self._label(id), d.table.is_view) for d, id in owners if id and id != destination]

    def _label(self, id: str) -> str:
        if id not in self._labels:
            try:
                self._labels[id] = self._directory.get(id).label
            except (Missing, Denied):
                self._labels[id] = id
        return self._labels[id]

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


def statement(table: str, destination: str, is_view: bool) -> str:
    kind = "MATERIALIZED VIEW" if is_view else "STREAMING TABLE"
    return f'ALTER {kind} {nested(table)} SET TBLPROPERTIES("pipelines.pipelineId"="{destination}");'


def instructions(moves: Sequence[Move], destination: str, label: str, released: bool) -> str:
    """`released` says that our pipelines no longer define the tables."""
    sources = ", ".join(dict.fromkeys(move.source for move in moves))
    steps = [
        *([] if released else ["Run `sdp-dagster deploy`, which takes them out of the pipelines that it deployed."]),
        f"Stop any update of {sources}. If someone else's code defines the tables there, remove them from it.",
        "As the owner of both pipelines, on Databricks Runtime 16.3 or later, run:"
        + "".join(f"\n     {statement(move.table, destination, move.is_view)}" for move in moves),
        "Run `sdp-dagster deploy` again.",
    ]
    return (
        f"The owner of {', '.join(move.table for move in moves)} would change from {sources} to {label} "
        f"({destination}). To adopt an existing pipeline, name its id under `pipeline_ids`. To undo a change of mode "
        "or group, undo it and run `sdp-dagster deploy`. To move the tables, whose checkpoints may not survive it:"
    ) + "".join(f"\n  {number}. {step}" for number, step in enumerate(steps, 1))
