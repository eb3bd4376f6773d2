"""The disk as `add` sees it: within a root, and with the files that are about to be written."""

import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from sdp_dagster.authoring.add.request import AddError
from sdp_dagster.project.documents.file_systems import FileSystem, Kind


class Confined(FileSystem):
    """The disk without anything outside a root folder. With no root, it is the whole disk."""

    def __init__(self, root: Path | None) -> None:
        self._root = Path(os.path.realpath(root)) if root else None
        # Where relative paths start.
        self.start = root.absolute() if root else Path.cwd()

    def allows(self, path: Path) -> bool:
        return self._root is None or Path(os.path.realpath(path)).is_relative_to(self._root)

    def require(self, path: Path) -> None:
        if not self.allows(path):
            raise AddError(f"{path} leads out of {self.start}. Name a path inside it.")

    def kind(self, path: Path) -> Kind:
        return super().kind(path) if self.allows(path) else None

    def read(self, path: Path) -> bytes | str:
        return super().read(path) if self.allows(path) else f"it is outside {self.start}"

    def glob(self, folder: Path, pattern: str) -> list[str]:
        return [name for name in super().glob(folder, pattern) if self.allows(folder / name)]


class Overlay(FileSystem):
    """Another file system, with some files added or replaced in memory."""

    def __init__(self, file_system: FileSystem, files: Mapping[Path, bytes]) -> None:
        self._file_system, self._files = file_system, files

    def kind(self, path: Path) -> Kind:
        return "file" if path in self._files else self._file_system.kind(path)

    def read(self, path: Path) -> bytes | str:
        return self._files[path] if path in self._files else self._file_system.read(path)

    def glob(self, folder: Path, pattern: str) -> list[str]:
        names = (str(path) if os.path.isabs(pattern) else os.path.relpath(path, folder) for path in self._files)
        ours = (name for name in names if _matches(Path(name).parts, Path(pattern).parts))
        return sorted({*self._file_system.glob(folder, pattern), *ours})


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not parts or not pattern:
        return not parts and not pattern
    if pattern[0] == "**":
        return parts[0] != ".." and any(_matches(parts[i:], pattern[1:]) for i in range(len(parts) + 1))
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])
