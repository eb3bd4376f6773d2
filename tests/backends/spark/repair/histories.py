"""Random runs, replays, rewinds and vacuums, held to a model in plain Python."""

import random
from dataclasses import dataclass, replace

from tests.backends.spark.tables.cdc_model import Event, expected_rows


@dataclass(frozen=True)
class Model:
    files: frozenset = frozenset()
    passed: frozenset = frozenset()
    quarantined: frozenset = frozenset()


def play(lake, seed, actions):
    """`actions` are run, replay, rewind and vacuum, or None for any of them."""
    dice, landed, points, model, least = random.Random(seed), {}, [], Model(), 5
    block = {"keys": ["id"], "sequence_by": "seq", "scd_type": 1, "apply_as_deletes": "op = 'delete'"}
    rules = {"expect_or_quarantine": {"enough": f"int(a) >= {least}"}}
    lake.bronze("t", "id INT, seq INT, op STRING, a STRING, b STRING", rules=rules, bronze_quality_engine="lakeflow")
    lake.silver("t", "b.t", silver_cdc_apply_changes=block)
    sequences = dice.sample(range(1000), 1000)

    def judged(model, events):
        good = {event for event in events if int(event.a) >= least}
        return replace(model, passed=model.passed | good, quarantined=model.quarantined - good | (events - good))

    def remember(after):
        known = {run for run, _ in points}
        runs = [run["id"] for run in lake.command("history")["runs"] if run["id"] not in known]
        # A replay and the run after it are undone together.
        points.extend((run, model if at == 0 else None) for at, run in enumerate(reversed(runs)))
        return after

    for number, action in enumerate(actions):
        action = action or dice.choice(["run", "run", "replay", "rewind", "vacuum"] if number else ["run"])
        undoable = [at for at, (_, before) in enumerate(points) if before and before.files]
        if action == "vacuum":
            days = dice.choice([0, 7])
            lake.command("vacuum", "--retain", days)
            points = points if days else []
        elif action == "rewind" and undoable:
            at = dice.choice(undoable)
            (run, model), points = points[at], points[:at]
            lake.command("rewind", "--select", "b.t", "--before", run, "--yes")
        else:
            after = model
            if action == "replay":
                least -= 1
                lake.write("t.bronze.rules.json", {"expect_or_quarantine": {"enough": f"int(a) >= {least}"}})
                lake.command("replay", "--select", "b.t")
                after = judged(model, model.quarantined)
            ops = dice.choices(["upsert", "upsert", "delete"], k=12)
            landed[number] = {Event(dice.randrange(6), sequences.pop(), op, str(dice.randrange(10))) for op in ops}
            lake.land("t", [{"id": e.key, "seq": e.seq, "op": e.op, "a": e.a} for e in landed[number]])
            lake.run()
            new = {event for file in landed.keys() - model.files for event in landed[file]}
            model = remember(replace(judged(after, new), files=frozenset(landed)))
        assert lake.rows("s.t", "id", "a", "b") == sorted(expected_rows(model.passed, 1)), (seed, number, action)
        assert lake.rows("b.t_q", "seq") == sorted(event.seq for event in model.quarantined), (seed, number, action)
