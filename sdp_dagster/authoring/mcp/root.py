"""The one folder that an assistant can reach, on the disk and in git."""

import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from sdp_dagster.changes.git import GitFileSystem
from sdp_dagster.project.documents.file_systems import FileSystem, Kind
from sdp_dagster.project.settings.paths import anchored, fetchable, is_remote

_OUTSIDE = "it is outside the root folder of the MCP server"


class ToolRefusal(Exception):
    """Why a tool does not do what it was asked. The text is for the assistant, with the cause and the fix."""


class Root(FileSystem):
    """The folder that the MCP server may use. Any path outside it looks like a file that cannot be read."""

    def __init__(self, folder: Path, file_system: FileSystem | None = None) -> None:
        self.folder = Path(os.path.realpath(folder))
        self._file_system = file_system or FileSystem()

    def holds(self, path: Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.folder)

    def path(self, text: str) -> Path:
        """A tool's argument, which starts at the root."""
        path = Path(anchored(text, self.folder))
        if is_remote(text) or not self.holds(path):
            raise ToolRefusal(f"{text!r} is outside the root folder {self.folder}. Name a path inside it.")
        if ".git" in map(str.lower, Path(os.path.realpath(path)).relative_to(self.folder).parts):
            raise ToolRefusal(f"{text!r} is among git's own files. Name another path.")
        return path

    def kind(self, path: Path) -> Kind:
        if self.holds(path):
            return self._file_system.kind(path)
        # The reader then looks for the copy that `fetch` made.
        return None if fetchable(str(path)) else "file"

    def read(self, path: Path) -> bytes | str:
        return self._file_system.read(path) if self.holds(path) else _OUTSIDE

    def glob(self, folder: Path, pattern: str) -> list[str]:
        """A part at a time, so that no folder outside is listed. A way out stays as a match, to be reported."""
        if "\0" in pattern or pattern.endswith("/"):
            return []
        parts = Path(pattern).parts
        places = [folder]
        for part in (*parts, *(["*"] if parts[-1:] == ("**",) else [])):
            found = self._below(places) if part == "**" else (p for place in places for p in self._inside(place, part))
            places = list(dict.fromkeys(found))
        return sorted(str(place) for place in places if self.kind(place))

    def _inside(self, place: Path, part: str) -> list[Path]:
        if glob.escape(part) == part or not self.holds(place):
            return [Path(os.path.normpath(place / part))]
        return [place / name for name in self._file_system.glob(place, part)]

    def _below(self, places: Iterable[Path]) -> Iterator[Path]:
        pending, seen = list(places), set()
        for place in pending:
            if not self.holds(place):
                yield place
            elif self._file_system.kind(place) == "folder" and (real := os.path.realpath(place)) not in seen:
                seen.add(real)
                yield place
                pending += self._inside(place, "*")


class Commit(Root):
    """The root as a commit has it. The commit's own links may lead elsewhere than today's."""

    def __init__(self, folder: Path, git: GitFileSystem) -> None:
        super().__init__(folder, git)
        self._git = git

    def holds(self, path: Path) -> bool:
        if not super().holds(path):
            return False
        name = self._git.name_of(path)
        return name is None or (self._git.top / name).is_relative_to(self.folder)
