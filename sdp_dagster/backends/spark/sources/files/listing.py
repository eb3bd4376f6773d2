"""Which files a `cloudFiles` source has."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo

from sdp_dagster.backends.spark.context import Context
from sdp_dagster.backends.spark.errors import EngineError
from sdp_dagster.backends.spark.sources.files.hadoop import HadoopFiles
from sdp_dagster.backends.spark.warehouse.storage import ObjectPath
from sdp_runtime.spec import Source
from sdp_runtime.spec.formats.files import moment
from sdp_runtime.spec.places import is_on_s3, split_pattern


@dataclass(frozen=True)
class DataFile:
    # Relative to the source's root, so that a project can move with its data.
    name: str
    uri: str
    size: int
    modified_ms: int

    @property
    def stamp(self) -> list[int]:
        return [self.size, self.modified_ms]


@dataclass(frozen=True)
class Listing:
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
    return Listing(root, files)


def chosen_files(source: Source, timezone: str, found: Iterable[DataFile]) -> list[DataFile]:
    """Of the files under the source's root, those that its pattern and options take."""
    assert source.path is not None
    pattern = split_pattern(source.path.written, source.path.resolved)[1]
    # A pattern that matches a folder takes in all below it.
    in_path = re.compile(_glob(pattern) + "(/.*)?" if pattern else ".*", re.DOTALL)
    name_filter = source.option("pathGlobFilter") or source.option("fileNamePattern") or "*"
    in_name = re.compile(_glob(name_filter), re.DOTALL)
    after = _milliseconds(source.option("modifiedAfter"), ZoneInfo(timezone), float("-inf"))
    before = _milliseconds(source.option("modifiedBefore"), ZoneInfo(timezone), float("inf"))
    files = [
        file
        for file in found
        if not any(map(is_hidden, file.name.split("/")))
        and in_path.fullmatch(file.name)
        and in_name.fullmatch(file.name.rpartition("/")[2])
        and after < file.modified_ms < before
    ]
    return sorted(files, key=lambda file: (file.modified_ms, file.name))


def is_hidden(name: str) -> bool:
    # As in Spark, which would drop these from a read without a word.
    return name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith("._COPYING_")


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
            if not path.is_dir():
                name = path.name if path == root else path.relative_to(root).as_posix()
                yield DataFile(name, f"file:{path}", stat.st_size, stat.st_mtime_ns // 1_000_000)
            elif (identity := (stat.st_dev, stat.st_ino)) not in above:
                pending += [(path / n, above | {identity}) for n in os.listdir(path) if not is_hidden(n)]
        except FileNotFoundError:
            continue  # Gone since its folder was listed.


def _glob(pattern: str) -> str:
    """Hadoop's glob syntax as a regular expression."""
    plain = {"*": "[^/]*", "?": "[^/]"}
    regex, depth = "", 0
    for token in re.findall(r"\\.|\[[^\]]+\]|.", pattern, re.DOTALL):
        if token == "{" or (depth and token in ",}"):
            depth += {"{": 1, ",": 0, "}": -1}[token]
            regex += {"{": "(?:", ",": "|", "}": ")"}[token]
        elif len(token) > 2:
            regex += "[^" + token[2:] if token[1] in "!^" else token
        else:
            regex += plain.get(token) or re.escape(token[-1])
    if depth:
        raise EngineError(f"The pattern {pattern} has an unclosed brace.", "Close it, or escape it with \\.")
    return regex


def _milliseconds(text: str | None, zone: tzinfo, default: float) -> float:
    if text is None:
        return default
    at = moment(text)
    return at.replace(tzinfo=at.tzinfo or zone).timestamp() * 1000
