"""The files that a project is read from: the disk, a git commit, or a recording of an earlier reading."""

import base64
import glob
import hashlib
import json
import os
from pathlib import Path
from typing import Any, Literal

from sdp_dagster.project.limits import MAX_BYTES

Kind = Literal["file", "folder", "other", None]


class FileSystem:
    """Reads files from the disk. Subclasses read the same paths from elsewhere."""

    def kind(self, path: Path) -> Kind:
        if os.path.isfile(path):
            return "file"
        return "folder" if os.path.isdir(path) else "other" if os.path.exists(path) else None

    def read(self, path: Path) -> bytes | str:
        """At most one byte more than the limit, or why the file cannot be read."""
        try:
            with path.open("rb") as file:
                return file.read(min(os.fstat(file.fileno()).st_size, MAX_BYTES) + 1)
        except OSError as error:
            return error.strerror or str(error)

    def glob(self, folder: Path, pattern: str) -> list[str]:
        """Relative to the folder, unless the pattern is absolute."""
        return sorted(glob.glob(pattern, root_dir=folder, recursive=True)) if "\0" not in pattern else []


class Recording(FileSystem):
    """A file system that remembers its answers, and so can tell later whether the files have changed."""

    def __init__(self, file_system: FileSystem) -> None:
        self._file_system = file_system
        self._answers: dict[tuple[str, ...], Any] = {}

    def kind(self, path: Path) -> Kind:
        kind: Kind = self._ask("kind", path)
        return kind

    def read(self, path: Path) -> bytes | str:
        content: bytes | str = self._ask("read", path)
        return content

    def glob(self, folder: Path, pattern: str) -> list[str]:
        return list(self._ask("glob", folder, pattern))

    @property
    def stamp(self) -> str:
        return hashlib.sha256(self.dumps().encode()).hexdigest()[:16]

    def is_current(self) -> bool:
        disk = FileSystem()
        return all(
            getattr(disk, method)(Path(path), *more) == answer
            for (method, path, *more), answer in self._answers.items()
        )

    def dumps(self) -> str:
        entries = [
            [question, {"bytes": base64.b64encode(answer).decode()} if isinstance(answer, bytes) else answer]
            for question, answer in sorted(self._answers.items())
        ]
        return json.dumps(entries)

    @staticmethod
    def loads(text: str) -> "Recording":
        """What it was never asked comes from the disk."""
        recording = Recording(FileSystem())
        for question, answer in json.loads(text):
            recording._answers[tuple(question)] = (
                base64.b64decode(answer["bytes"]) if isinstance(answer, dict) else answer
            )
        return recording

    def _ask(self, method: str, path: Path, *more: str) -> Any:
        question = (method, str(path), *more)
        if question not in self._answers:
            self._answers[question] = getattr(self._file_system, method)(path, *more)
        return self._answers[question]
