"""Which of the files under a folder a `cloudFiles` source takes, on any backend."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import tzinfo
from zoneinfo import ZoneInfo

from sdp_dagster.errors import EngineError
from sdp_runtime.spec import Source
from sdp_runtime.spec.formats.files import moment
from sdp_runtime.spec.places import split_pattern

NAME_FILTERS = ("pathGlobFilter", "fileNamePattern")


@dataclass(frozen=True)
class DataFile:
    """One file of a source folder."""

    # Relative to the source's root, so that a project can move with its data.
    name: str
    uri: str
    size: int
    modified_ms: int
    # An object store's digest of the content.
    etag: str = ""
    # The device and inode of a local file, which all links to it share.
    inode: tuple[int, int] | None = None

    @property
    def stamp(self) -> list[int]:
        return [self.size, self.modified_ms]


def chosen_files(source: Source, timezone: str, found: Iterable[DataFile]) -> list[DataFile]:
    """Of the files under the source's root, those that its pattern and options take."""
    assert source.path is not None
    pattern = split_pattern(source.path.written, source.path.resolved)[1]
    # A pattern that matches a folder takes in all below it.
    in_path = re.compile(_glob(pattern) + "(/.*)?" if pattern else ".*", re.DOTALL)
    name_filter = next(filter(None, map(source.option, NAME_FILTERS)), "*")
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
