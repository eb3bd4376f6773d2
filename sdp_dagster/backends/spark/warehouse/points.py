"""What a table was before each run that changed it, so that `rewind` can put it back."""

import time
from dataclasses import dataclass, field
from typing import Any

from sdp_dagster.backends.spark.warehouse.delta.log import last_commit
from sdp_dagster.backends.spark.warehouse.folders import read_record, write_json
from sdp_dagster.backends.spark.warehouse.state import StateStore, TableState
from sdp_dagster.backends.spark.warehouse.storage import AnyPath, files_below, names_in
from sdp_runtime.spec.codec import decode, encode

# The folders of a generation that are Delta tables.
_DELTA = ("cdc", "malformed")
# Spark needs the last two batches of a stream's checkpoint.
_STREAM_LOGS = ("offsets", "commits")


@dataclass
class Point:
    """A table, its quarantine table and their state, as a run found them."""

    run_id: str
    time: float
    # When the last run began that has no point of its own, because it found this one's batch half written.
    until: float
    # As JSON. None before the table's first run.
    state: dict[str, Any] | None
    # The newest commits: of the tables by name, and of the generation's Delta tables by their folder.
    tables: dict[str, str | None]
    logs: dict[str, str | None] = field(default_factory=dict)
    # The generation's other files, by name.
    files: dict[str, str] = field(default_factory=dict)
    # What the run then did.
    rows_written: dict[str, int] = field(default_factory=dict)
    files_read: list[str] = field(default_factory=list)

    @property
    def before(self) -> TableState | None:
        return decode(TableState, self.state) if self.state else None


class Points:
    """The points of one table. Hold its lock to change them."""

    def __init__(self, store: StateStore) -> None:
        self._store = store
        self._folder = store.folder / "points"

    def all(self) -> list[Point]:
        """Oldest first."""
        return [point for name in self._names() if (point := read_record(Point, self._folder / name))]

    @property
    def horizon(self) -> float:
        """No run that began by this time can be undone."""
        return read_record(float, self._folder / "horizon.json") or 0.0

    def begin(self, run_id: str, state: TableState | None, tables: dict[str, AnyPath]) -> Point:
        """Call it before the run's first change."""
        now, generation = time.time(), state and self._store.generation_folder(state)
        last = read_record(Point, self._folder / names[-1]) if (names := self._names()) else None
        if last and (last.run_id == run_id or (generation and any(generation.glob("outbox-*")))):
            last.until = now
            self.save(last)
            return last
        commits = {name: last_commit(path) for name, path in tables.items()}
        point = Point(run_id, now, now, encode(state), commits)
        if generation:
            files, logs = contents(generation)
            point.files = {name: (generation / name).read_bytes().decode("latin-1") for name in _needed(files)}
            point.logs = {name: last_commit(generation / name) for name in logs}
        self.save(point)
        return point

    def has_moved_on(self, point: Point, state: TableState) -> bool:
        """Whether a checkpoint has a new batch. A stream may have planned one, or passed commits without rows."""
        names = _needed(contents(self._store.generation_folder(state))[0])
        return any(name.rpartition("/")[2][0].isdigit() and name not in point.files for name in names)

    def save(self, point: Point) -> None:
        write_json(self._file(point), encode(point))

    def remove(self, point: Point) -> None:
        self._file(point).unlink(missing_ok=True)

    def forget(self, up_to: float) -> None:
        """Gives up going back to before the runs that began by then."""
        if old := [point for point in self.all() if point.time <= up_to]:
            write_json(self._folder / "horizon.json", max(self.horizon, old[-1].until))
        for point in old:
            self.remove(point)

    def _names(self) -> list[str]:
        return sorted(name for name in names_in(self._folder) if name[0].isdigit())

    def _file(self, point: Point) -> AnyPath:
        return self._folder / f"{point.time:020.6f}.json"


def contents(generation: AnyPath) -> tuple[list[str], list[str]]:
    """The names of a generation's own files, and of its Delta tables."""
    files, logs, pending = [], [], [""]
    while pending:
        folder = pending.pop()
        own, folders = files_below(generation / folder.rstrip("/") if folder else generation)
        files += [folder + name for name in own]
        logs += [folder + name for name in folders if name in _DELTA]
        pending += [f"{folder}{name}/" for name in folders if name not in _DELTA]
    return files, logs


def _needed(files: list[str]) -> list[str]:
    def is_old(name: str) -> bool:
        folder, _, last = name.rpartition("/")
        is_batch = folder.rpartition("/")[2] in _STREAM_LOGS and last.isdigit()
        return is_batch and f"{folder}/{int(last) + 3}" in known

    known = set(files)
    return [name for name in files if "/." not in f"/{name}" and not name.startswith("outbox-") and not is_old(name)]
