"""The files that a project is read from: the disk, a git commit, or a recording of an earlier reading."""

import base64
import glob
import hashlib
import json
import os
from pathlib import Path
from typing import Any, Literal

MAX_BYTES = 64 << 20
Kind = Literal["file", "folder", "other", None]


class View:
    """The disk. Subclasses answer for the same paths from elsewhere."""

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
        return sorted(glob.glob(pattern, root_dir=folder, recursive=True))


class Recording(View):
    """Gives the same answer each time, and so can tell later whether the files have changed."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._answers: dict[tuple[str, ...], Any] = {}

    def kind(self, path: Path) -> Kind:
        kind: Kind = self._ask("kind", str(path))
        return kind

    def read(self, path: Path) -> bytes | str:
        content: bytes | str = self._ask("read", str(path))
        return content

    def glob(self, folder: Path, pattern: str) -> list[str]:
        return list(self._ask("glob", str(folder), pattern))

    @property
    def stamp(self) -> str:
        return hashlib.sha256(self.dumps().encode()).hexdigest()[:16]

    def is_current(self) -> bool:
        disk = View()
        return all(_answer(disk, *question) == answer for question, answer in self._answers.items())

    def dumps(self) -> str:
        entries = [
            [question, {"bytes": base64.b64encode(answer).decode()} if isinstance(answer, bytes) else answer]
            for question, answer in sorted(self._answers.items())
        ]
        return json.dumps(entries)

    @staticmethod
    def loads(text: str) -> "Recording":
        """What it was never asked comes from the disk."""
        recording = Recording(View())
        for question, answer in json.loads(text):
            recording._answers[tuple(question)] = (
                base64.b64decode(answer["bytes"]) if isinstance(answer, dict) else answer
            )
        return recording

    def _ask(self, *question: str) -> Any:
        if question not in self._answers:
            self._answers[question] = _answer(self._view, *question)
        return self._answers[question]


def _answer(view: View, method: str, path: str, *more: str) -> Any:
    return getattr(view, method)(Path(path), *more)
