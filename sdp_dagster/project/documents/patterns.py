"""File patterns as `glob` reads them, but safe from links in a circle and from patterns that multiply."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from sdp_dagster.project.limits import spend


def matches(folder: Path, pattern: str) -> list[str]:
    if "\0" in pattern or pattern.endswith("/"):
        return []
    path = Path(pattern)
    parts = [*path.parts[bool(path.anchor) :], *(["*"] if path.name == "**" else [])]
    places = [path.anchor]
    for part in parts:
        places = list(_below(folder, places) if part == "**" else _inside(folder, places, part))
    return sorted(filter(None, places))


def _inside(folder: Path, places: Iterable[str], part: str) -> Iterator[str]:
    for place in places:
        names = glob.glob(part, root_dir=os.path.join(folder, place))
        spend("entries", 1 + len(names) + len(place) // 100)
        yield from (os.path.join(place, name) for name in names)


def _below(folder: Path, places: Iterable[str]) -> Iterator[str]:
    """The places and all folders under them, each once."""
    pending, seen = list(places), set()
    for place in pending:
        with suppress(OSError), os.scandir(full := os.path.join(folder, place)) as listing:
            status = os.stat(full)
            if (status.st_dev, status.st_ino) not in seen:
                seen.add((status.st_dev, status.st_ino))
                yield place
                for entry in sorted(listing, key=lambda entry: entry.name):
                    spend("entries", 1)
                    if not entry.name.startswith(".") and os.path.isdir(entry):
                        pending.append(os.path.join(place, entry.name))
