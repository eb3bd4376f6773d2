"""Tells a file that has been read under another name: after a rename, a move, or through a link."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.backends.spark.sources.files import partitions
from sdp_dagster.backends.spark.sources.files.compression import is_compressed
from sdp_dagster.backends.spark.sources.files.log import FileLog

_ENDS_BYTES = 1 << 16
# Each of so many new files is held against each of so many old ones.
_LATELY = 50


def contents_of(files: Iterable[DataFile]) -> dict[str, str]:
    """By name, a digest of the file or of its two ends. None is had of a file that only the JVM can open."""
    found = {}
    for file in files:
        if file.etag:
            found[file.name] = file.etag
        elif file.inode:
            with suppress(OSError), open(file.uri.removeprefix("file:"), "rb") as stream:
                start = stream.read(min(file.size, _ENDS_BYTES))
                stream.seek(max(file.size - _ENDS_BYTES, len(start)))
                found[file.name] = hashlib.sha256(start + stream.read(file.size - stream.tell())).hexdigest()[:16]
    return found


def renamed(files: Sequence[DataFile], log: FileLog) -> dict[DataFile, str]:
    """The listed files that have been read, with the name that each had then and has no more."""
    stamps, left = {file.name: file.stamp for file in files}, defaultdict(list)
    for name, stamp in log.read_files.items():
        if stamps.get(name) != stamp:
            left[stamp[0]].append(name)
    found = {}
    for file in (file for file in files if left.get(file.size) and log.read_files.get(file.name) != file.stamp):
        content = contents_of([file]).get(file.name)
        others = (name for name in left[file.size] if name != file.name)
        if old := next((name for name in others if _is_same(file, content, name, name in stamps, log)), None):
            found[file] = old
            left[file.size].remove(old)
    return found


def _is_same(file: DataFile, content: str | None, old: str, is_taken: bool, log: FileLog) -> bool:
    folder, _, name = old.rpartition("/")
    keeps_time, new_name = log.read_files[old] == file.stamp, file.name.rpartition("/")[2]
    if content is None or old not in log.contents:
        return keeps_time and name.startswith(new_name)
    if content != log.contents[old]:
        return False
    # A move between disks or in an object store makes a new file. But so does the same export in tomorrow's folder.
    is_dated = re.search(r"\d", folder) and folder not in file.name
    same_partition = partitions.found_in([file]) == partitions.found_in([DataFile(old, "", 0, 0)])
    return keeps_time or (name == new_name and same_partition and not is_dated and not is_taken)


def links(files: Sequence[DataFile], read: Iterable[DataFile]) -> dict[DataFile, str]:
    """The files that are another listed file, with its name. The one that has been `read` stands for them all."""
    first = {file.inode: file for file in read}
    # Then a file comes before a symbolic link to it.
    in_order = sorted(
        files, key=lambda file: file.inode not in first and os.path.islink(file.uri.removeprefix("file:"))
    )
    return {
        file: first[file.inode].name for file in in_order if file.inode and first.setdefault(file.inode, file) != file
    }


def lookalikes(new: Sequence[DataFile], listed: Sequence[DataFile], log: FileLog) -> Iterator[tuple[DataFile, str]]:
    """New files that may be one which was read lately and is gone: compressed, copied, or grown since."""
    names = {file.name for file in listed}
    gone = [name for name in list(log.read_files)[-_LATELY:] if name not in names]
    for file, old in product(new[-_LATELY:], gone):
        size = log.read_files[old][0]
        is_packed = is_compressed(file) and file.name.rpartition("/")[2].rpartition(".")[0] == old.rpartition("/")[2]
        if is_packed or (size <= file.size and _starts_as(replace(file, size=size), log.contents.get(old, ""))):
            yield file, old


def _starts_as(start: DataFile, content: str) -> bool:
    if contents_of([start]).get(start.name) != content:
        return False
    # Every file starts as one does that had nothing but a header.
    with suppress(OSError), open(start.uri.removeprefix("file:"), "rb") as stream:
        first = stream.read(min(start.size, _ENDS_BYTES)).strip()
        return b"\n" in first or first.startswith(b"{")
    return True
