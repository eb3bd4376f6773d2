"""The checkpoint of a file source: a batch is planned before it is written, and committed after."""

import json
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pyspark.sql.types import StructType

from sdp_dagster.backends.spark.warehouse.folders import read_json, write_json
from sdp_dagster.backends.spark.warehouse.storage import AnyPath
from sdp_dagster.errors import FULL_REFRESH, EngineError
from sdp_runtime.spec.codec import encode


@dataclass(frozen=True)
class Batch:
    """The files that are written in one commit."""

    number: int
    # Name to size and modification time.
    files: dict[str, list[int]]
    # The inferred schema as Spark's JSON. It lasts only once its batch is committed, so a bad
    # file that is corrected leaves no trace in it.
    schema: str | None = None
    partitions: list[str] = field(default_factory=list)
    # What the schema was inferred from.
    basis: str = ""
    # By name, what tells a file again after it has been renamed.
    contents: dict[str, str] = field(default_factory=dict)
    # The names that files have given up for one in `files`. They are free for new files.
    freed: list[str] = field(default_factory=list)

    @property
    def struct(self) -> StructType | None:
        return StructType.fromJson(json.loads(self.schema)) if self.schema else None


def _is_summary(number: int) -> bool:
    """Every twentieth batch lists all files so far, and replaces the batches before it."""
    return number > 0 and number % 20 == 0


def _batch(stored: Any) -> Batch:
    return Batch(**stored)


def _committed(folder: AnyPath) -> list[Batch]:
    # A sensor holds no lock, so a run's summary may replace batches between listing and reading them.
    for _ in range(2):
        paths: list[AnyPath] = [*folder.glob("[0-9]*.json")]
        paths.sort(key=str)
        # What a summary covers may have outlived a kill.
        start = max((i for i, path in enumerate(paths) if _is_summary(int(path.stem))), default=0)
        batches = [read_json(path, _batch) for path in paths[start:]]
        if all(batches):
            break
    return list(filter(None, batches))


class FileLog:
    """The record of which files a flow has read."""

    def __init__(self, folder: AnyPath) -> None:
        self._folder = folder
        self.read_files: dict[str, list[int]] = {}
        self.contents: dict[str, str] = {}
        self.last: Batch | None = None
        for batch in _committed(folder / "committed"):
            if batch.number != self.next_number and not _is_summary(batch.number):
                raise EngineError(
                    f"The checkpoint {folder} lacks batch {self.next_number}.", f"Restore it, or run {FULL_REFRESH}."
                )
            self._remember(batch)

    @property
    def next_number(self) -> int:
        return self.last.number + 1 if self.last else 0

    def unfinished(self) -> Batch | None:
        batch: Batch | None = read_json(self._folder / "planned.json", _batch)
        return batch if batch and batch.number == self.next_number else None

    def following(self, files: dict[str, list[int]], contents: dict[str, str]) -> Batch:
        """The next batch, with the schema so far."""
        return replace(self.last or Batch(0, {}), number=self.next_number, files=files, contents=contents, freed=[])

    def plan(self, batch: Batch) -> None:
        write_json(self._folder / "planned.json", encode(batch))

    def commit(self, batch: Batch) -> None:
        folder, summarizes = self._folder / "committed", _is_summary(batch.number)
        self._remember(batch)
        stored = replace(batch, files=self.read_files, contents=self.contents, freed=[]) if summarizes else batch
        write_json(folder / f"{batch.number:012}.json", vars(stored))
        covered: list[AnyPath] = [*folder.glob("[0-9]*.json")] if summarizes else []
        for path in covered:
            if int(path.stem) < batch.number:
                path.unlink(missing_ok=True)

    def claim_root(self, root: str, warehouse: AnyPath) -> None:
        """Ties the checkpoint to its source folder."""
        # The same place beside the warehouse counts too, so that a project can move whole.
        relative = os.path.relpath(root, warehouse) if isinstance(warehouse, Path) and os.path.isabs(root) else root
        here = {"root": root, "relative": relative}
        stored = read_json(self._folder / "source.json", lambda stored: {key: stored[key] for key in here})
        if stored and self.read_files and root != stored["root"] and relative != stored["relative"]:
            raise EngineError(
                f"Its source folder was {stored['root']} and is now {root}, so files could be read twice.",
                f"Point it back (a symbolic link will do), or run {FULL_REFRESH}.",
            )
        if stored != here:
            write_json(self._folder / "source.json", here)

    def _remember(self, batch: Batch) -> None:
        for name in batch.freed:
            self.read_files.pop(name, None)
            self.contents.pop(name, None)
        self.read_files |= batch.files
        self.contents |= batch.contents
        self.last = batch
