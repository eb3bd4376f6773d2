"""Which files make which snapshot, and in what order. The numbers in a name are its version."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from sdp_runtime.spec.formats.base import SourceFormat
from sdp_runtime.spec.model import Source


class Snapshots(SourceFormat):
    """Whole copies of a table: numbered files, a Delta table, or what a hook gives."""

    gives_snapshots = True

    def columns(self, source: Source) -> dict[str, str] | None:
        return {field.name: field.type for field in source.schema.fields} if source.schema else None


@dataclass(frozen=True)
class Snapshot:
    """The files of one snapshot."""

    version: int
    # A file or a folder, below the source's root.
    name: str
    files: tuple[str, ...]


def is_unfinished(name: str) -> bool:
    """By the names that programs give a file while they write it, or to its backup."""
    return bool(re.search(r"(?i)(\.(te?mp|part|partial|filepart|crdownload|inprogress|uploading|bak)|~)(/|$)", name))


def snapshots_in(names: Iterable[str], prefix: str) -> list[Snapshot]:
    """Takes file names below the root. Raises ValueError, with a cause and a fix, if they give no order."""
    entries: dict[str, list[str]] = {}
    for name in sorted(name for name in names if name.startswith(prefix) and not is_unfinished(name)):
        entries.setdefault(name.partition("/")[0], []).append(name)
    numbers = {entry: _numbers(entry, prefix) for entry in entries}
    in_order = sorted(entries, key=lambda entry: list(map(int, numbers[entry])))
    found = [Snapshot(int("".join(numbers[entry])), entry, tuple(entries[entry])) for entry in in_order]
    for earlier, later in pairwise(found):
        if earlier.version >= later.version or len(numbers[earlier.name]) != len(numbers[later.name]):
            raise ValueError(
                f"The numbers in {earlier.name} and {later.name} do not tell which snapshot is the later. "
                "Name all alike, and put the parts of one snapshot into a folder."
            )
    return found


def _numbers(entry: str, prefix: str) -> list[str]:
    # Without suffixes, which may have digits too.
    stem = re.sub(r"(\.[A-Za-z][A-Za-z0-9]{0,7}){1,2}$", "", entry)[len(prefix) :]
    first, *rest = re.findall(r"[0-9]+", stem) or [""]
    numbers = [first, *(part.zfill(2) for part in rest)]
    if not first:
        problem = "has no number or date in its name"
    elif [len(part) for part in (first.zfill(2), *rest[1:2])] == [2, 4] and len(rest[0]) <= 2:
        problem = "has a date whose year comes last"
    elif len("".join(numbers).lstrip("0")) > 18:
        problem = "has more than 18 digits in its name"
    else:
        return numbers
    raise ValueError(
        f"The snapshot {entry} {problem}. Name it like LOAD_7.csv or 2026-03-01.csv, "
        "or leave it out with a longer path or the reader option `pathGlobFilter`."
    )
