"""Runs on a Databricks target, against the tests' stand-in on loopback, to count their requests."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import BIN, Row, command
from benchmarks.offline.project import write_project
from sdp_dagster import load_registry
from tests.standin.server import TOKEN, serve

POLL = "GET .*/updates/.+"


@contextmanager
def _on_stand_in(folder: Path, flows: int):
    """The workspace, and a function that materializes one group of three tables a flow."""
    with serve(folder / "workspace") as workspace:
        workspace.script.page_size = 250

        def finish() -> None:
            # The stand-in takes one flow further at each poll. Real polls follow the clock, so here all take as many.
            for pipeline in workspace.pipelines.values():
                while pipeline.active:
                    pipeline.active.advance()
            workspace.faults.append((POLL, finish))

        finish()
        target = {"backend": "databricks", "host": workspace.host, "poll_seconds": 0.01}
        project = write_project(folder / "project", flows, flows, target)
        tables = load_registry(project).tables
        environment = {name: "" for name in os.environ if name.startswith(("DATABRICKS_", "ARM_", "GOOGLE_"))}
        environment |= {"DATABRICKS_CONFIG_FILE": str(folder / "none")}
        environment |= {"DATABRICKS_HOST": workspace.host, "DATABRICKS_TOKEN": TOKEN}

        def materialize() -> None:
            workspace.script.batches = {name: [{"rows": 5}] for name in tables}
            words = (BIN / "sdp-dagster", "materialize", project, "--json")
            result = json.loads(command(*words, env=environment | {"DAGSTER_HOME": ""}))
            assert result["success"]
            assert len(result["tables"]) == 3 * flows

        yield workspace, materialize
        assert workspace.misuse == []


def requests(folder: Path) -> Iterator[Row]:
    runs, pages, others = ("first run", "later run"), {}, {}
    for flows in (7, 67):
        with _on_stand_in(folder / f"requests-{flows}", flows) as (workspace, materialize):
            for run in runs:
                workspace.requests.clear()
                materialize()
                pages[run, flows] = sum(line.endswith("/events") for line in workspace.requests)
                others[run, flows] = len(workspace.requests) - pages[run, flows]
    for run in runs:
        work = f"Databricks, 201 tables, {run}, without event pages"
        yield Row(work, others[run, 67], "21 tables", others[run, 7], 1, "requests")
        yield Row("Its pages of up to 250 events", pages[run, 67], "21 tables", pages[run, 7], None, "requests")
