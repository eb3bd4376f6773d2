"""Cuts each repair short after every one of its commits. The same command, and then a run, must converge."""

import shutil
from contextlib import suppress

from tests.chaos.commits import watched
from tests.chaos.harness import tables_of
from tests.sandbox import Sandbox


class Cut(BaseException):
    """No handler of the product's takes it for a failure that it could tidy up after."""


def _prepared(folder):
    lake = Sandbox(folder)
    block = {"keys": ["id"], "sequence_by": "n", "scd_type": 1}
    lake.bronze(
        "t", "id INT, n INT", rules={"expect_or_quarantine": {"big": "n > 5"}}, bronze_quality_engine="lakeflow"
    )
    lake.silver("t", "b.t", silver_cdc_apply_changes=block)
    for day in (1, 2):
        lake.land("t", [{"id": 1, "n": 10 + day}, {"id": 1 + day, "n": day}, {"id": 9, "n": 20 + day}])
        lake.run()
    return lake


def _replay(lake):
    lake.write("t.bronze.rules.json", {"expect_or_quarantine": {"big": "n > 1"}})
    return "replay", "--select", "b.t"


def _rewind(lake):
    max((lake.folder / "landing/t").iterdir()).unlink()
    return "rewind", "--select", "b.t", "--before", lake.command("history")["runs"][0]["id"], "--yes"


def _rename(lake):
    lake.flows[0]["bronze_table"] = lake.flows[1]["bronze_table"] = "u"
    return "rename", "b.t", "b.u"


def _drop(lake):
    lake.flows.pop()
    return "drop", "s.t", "--yes"


REPAIRS = {
    "replay": _replay,
    "rewind": _rewind,
    "erase": lambda _: ("erase", "b.t", "--key", "id=1", "--yes"),
    "vacuum": lambda _: ("vacuum", "--retain", 0),
    "rename": _rename,
    "drop": _drop,
}


def cuts(folder, name, every=1):
    """Yields a title and a check for each commit of the repair."""
    start = _prepared(folder / name)
    words = REPAIRS[name](start)
    start.save()
    start.land("t", [{"id": 1, "n": 30}, {"id": 5, "n": 30}])

    def attempt(commits):
        lake, labels = Sandbox(shutil.copytree(start.folder, folder / f"{name}-{commits}")), []

        def after(label):
            labels.append(label)
            if len(labels) == commits:
                raise Cut

        with suppress(Cut), watched(after):
            lake.command(*words)
        # One that had not recorded its plan has changed no row, and is asked for again.
        if commits and "write _sdp/repair.json" not in labels:
            lake.command(*words)
        lake.run()
        return labels, tables_of(lake)

    def check(commits):
        assert attempt(commits)[1] == undisturbed

    labels, undisturbed = attempt(0)
    for commits in range(1, len(labels) + 1, every):
        yield f"{name}, cut after {labels[commits - 1]} ({commits})", lambda commits=commits: check(commits)
