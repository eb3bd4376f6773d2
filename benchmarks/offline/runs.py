"""Runs on a Databricks target, against the tests' stand-in on loopback: their requests, and their event log."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

from benchmarks.harness import BIN, Row, command, medians, timed
from benchmarks.offline.project import write_project
from sdp_dagster import load_registry
from tests.standin.server import TOKEN, serve

POLL = "GET .*/updates/.+"
SETTINGS = Path(__file__).parents[2] / "sdp_dagster" / "cli" / "dagster.yaml"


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

        def materialize(home: Path | str = "") -> None:
            workspace.script.batches = {name: [{"rows": 5}] for name in tables}
            words = (BIN / "sdp-dagster", "materialize", project, "--json")
            result = json.loads(command(*words, env=environment | {"DAGSTER_HOME": str(home)}))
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


def event_log(folder: Path, repeats: int) -> Iterator[Row]:
    recorded = set()
    with _on_stand_in(folder / "events", 10) as (_, materialize):

        def on_disk(ours: bool) -> float:
            home = Path(tempfile.mkdtemp(dir=folder))
            # Creating the instance is no part of a run.
            with dg.DagsterInstance.local_temp(str(home)) as instance:
                shutil.copy(SETTINGS, home) if ours else (home / "dagster.yaml").write_text(
                    "telemetry: {enabled: false}"
                )
                seconds = timed(lambda: materialize(home))
                (run,) = instance.get_runs()
                kinds = {dg.DagsterEventType.ASSET_MATERIALIZATION, dg.DagsterEventType.ASSET_CHECK_EVALUATION}
                recorded.add((len(instance.all_logs(run.run_id, kinds)), len(instance.get_asset_keys())))
            return seconds

        materialize()
        contenders = {
            "ours": lambda: on_disk(True),
            "default": lambda: on_disk(False),
            "memory": lambda: timed(materialize),
        }
        took = medians(contenders, repeats)
    assert recorded == {(30 + 50, 30)}, recorded
    work = "A run of 30 tables and 50 checks, with our event log"
    yield Row(work, took["ours"], "Dagster's default event log", took["default"], None)
    yield Row("The same", took["ours"], "An event log in memory", took["memory"], None)
