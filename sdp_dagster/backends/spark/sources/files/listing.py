"""Which files a `cloudFiles` source has."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from sdp_dagster.backends.data_files import DataFile, chosen_files, is_hidden
from sdp_dagster.backends.spark.context import Context
from sdp_dagster.backends.spark.sources.files.hadoop import HadoopFiles
from sdp_dagster.backends.spark.warehouse.storage import ObjectPath
from sdp_dagster.errors import EngineError
from sdp_runtime.spec import Source
from sdp_runtime.spec.places import is_on_s3, split_pattern


@dataclass(frozen=True)
class Listing:
    """The files that a source has now."""

    # The folder above any wildcard.
    root: str
    # Oldest first.
    files: list[DataFile]


def list_files(source: Source, timezone: str, context: Context) -> Listing:
    assert source.path is not None
    root = split_pattern(source.path.written, source.path.resolved)[0]
    if Path(root).is_absolute():
        found = _local(Path(root), source.path.written)
    elif is_on_s3(root) and isinstance(folder := context.warehouse.path(root), ObjectPath):
        found = (DataFile(*file) for file in folder.walk())
    else:
        found = (DataFile(*file) for file in HadoopFiles(context.spark()).walk(root))
    files = chosen_files(source, timezone, found)
    if unreadable := next((f for f in files if f.size and is_on_s3(f.uri) and "//" in f.uri.partition("://")[2]), None):
        raise EngineError(f"Spark cannot read {unreadable.uri}.", "Rename it, without a doubled slash.")
    if garbled := next((file for file in files if re.search("[\udc80-\udcff]", file.uri)), None):
        name = os.fsencode(garbled.uri.removeprefix("file:")).decode("ascii", "backslashreplace")
        raise EngineError(
            f"Spark cannot open {name}, whose name is not UTF-8.", "Rename it. If it is UTF-8, set LC_ALL=C.UTF-8."
        )
    return Listing(root, files)


def _local(root: Path, written: str) -> Iterator[DataFile]:
    if not root.exists():
        raise EngineError(
            f"The source folder {root} does not exist.",
            f"Create it, correct the path {written}, or rewrite it with `paths` in sdp.yml or --map FROM=TO.",
        )
    pending: list[tuple[Path, frozenset[tuple[int, int]]]] = [(root, frozenset())]
    while pending:
        path, above = pending.pop()
        try:
            stat = path.stat()
            identity = (stat.st_dev, stat.st_ino)
            if not path.is_dir():
                name = path.name if path == root else path.relative_to(root).as_posix()
                yield DataFile(name, f"file:{path}", stat.st_size, stat.st_mtime_ns // 1_000_000, inode=identity)
            elif identity not in above:
                pending += [(path / n, above | {identity}) for n in os.listdir(path) if not is_hidden(n)]
        except FileNotFoundError:
            continue  # Gone since its folder was listed.
