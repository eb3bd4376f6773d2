"""AUTO CDC in plain Python: replay each key's events in sequence order."""

from collections import defaultdict
from typing import NamedTuple


class Event(NamedTuple):
    key: int | None
    seq: int | None
    op: str
    a: str | None = None
    b: str | None = None


def _position(seq):
    return (seq is not None, seq or 0)


def expected_rows(events, scd_type, tracked=("a", "b"), sticky=()):
    """Rows of (key, a, b), with start and end for type 2."""
    cut = max((_position(e.seq) for e in events if e.op == "truncate"), default=_position(None))
    by_key = defaultdict(set)
    for event in events:
        if event.op != "truncate" and _position(event.seq) >= cut:
            by_key[event.key].add(event)
    rows = []
    for key, history in by_key.items():
        versions, current = [], None
        for event in sorted(history, key=lambda e: _position(e.seq)):
            values = {"a": event.a, "b": event.b}
            if current:
                values |= {name: current[name] for name in sticky if values[name] is None}
            if current and event.op == "upsert" and all(values[name] == current[name] for name in tracked):
                current.update(values)
                continue
            if current:
                current["end"] = event.seq
            current = values | {"start": event.seq, "end": None} if event.op == "upsert" else None
            versions += [current] if current else []
        if scd_type == 2:
            rows += [(key, v["a"], v["b"], v["start"], v["end"]) for v in versions]
        elif current:
            rows.append((key, current["a"], current["b"]))
    return rows
