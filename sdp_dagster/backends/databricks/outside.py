"""Finds the updates that someone else started."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import Literal

from sdp_dagster.backends.databricks.directory import Directory
from sdp_dagster.backends.databricks.events import TERMINAL
from sdp_dagster.backends.databricks.history import History
from sdp_dagster.backends.databricks.workspace import Workspace
from sdp_dagster.onboarding.lakeflow import LakeflowPipeline
from sdp_runtime.result import TableResult

# Whether a Dagster run has recorded an update, or is still following it.
Claim = Literal["recorded", "following", None]
_UPDATES_SEARCHED = 500
_UPDATES_PER_TICK = 5


@dataclass
class Position:
    """How far a pipeline's updates have been dealt with."""

    # Empty if it had none when we first looked.
    last: str | None = None
    # An update that had ended while its events had not all been listed.
    settling: str | None = None


def outside_results(
    workspace: Workspace,
    directory: Directory,
    wanted: LakeflowPipeline,
    id: str,
    position: Position,
    claim: Callable[[str], Claim],
) -> Iterator[list[TableResult]]:
    """The results of each update, oldest first. `position` moves on as they are taken."""
    recent = islice(workspace.updates(id), 25 if position.last is None else _UPDATES_SEARCHED)
    later = list(takewhile(lambda update: update["update_id"] != position.last, recent))
    if position.last is None:
        # The first look starts at the last finished refresh, not at the pipeline's whole past.
        finished = (i for i, u in enumerate(later) if u.get("state") in TERMINAL and not u.get("validate_only"))
        start = next(finished, len(later)) + 1
        position.last, later = later[start]["update_id"] if start < len(later) else "", later[:start]
    history, read = History(workspace, directory, wanted, id), 0
    for update in reversed(later):
        claimed = claim(update["update_id"])
        if update.get("state") not in TERMINAL or claimed == "following" or read == _UPDATES_PER_TICK:
            return
        found = []
        if not claimed and not update.get("validate_only"):
            log, read = history.log(update), read + 1
            if not log.has_its_end and position.settling != log.id:
                position.settling = log.id
                return
            results = history.results([log])
            # An update that fails before any flow has started names no table, and concerns all that it selected.
            names = [d.name for d in wanted.datasets if results.took_part(d.name) or results.failed_early(d.name)]
            found = [results.result(name) for name in names]
        position.last = update["update_id"]
        yield found
