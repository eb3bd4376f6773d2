"""Writes an export into a folder that may also hold the user's files, and an earlier export."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from sdp_dagster.errors import EngineError
from sdp_dagster.project.diagnostics import some

_FORMAT = 1


class ExportError(EngineError):
    """Why an export cannot be written."""


class Folder:
    """The folder that an export goes to. File names are relative to it, with forward slashes."""

    def __init__(self, path: Path, kind: str) -> None:
        self.path = path
        # Lists what the last export wrote, with digests. No other file is ever removed.
        self._manifest = f".sdp-export-{kind}.json"

    def earlier(self, name: str, mark: bytes) -> bytes | None:
        """A file of the last export, with any edits. If the list of files is lost, `mark` in its text tells."""
        with self._explained():
            path = self.path / name
            content = path.read_bytes() if path.is_file() else None
            return content if content and (mark in content or name in self._listed()) else None

    def write(self, files: Mapping[str, bytes], force: bool) -> list[str]:
        """Returns notes. It changes no file before all are checked, and written out beside their places."""
        with self._explained():
            listed = self._listed()
            self._check(files, force)
            present = {name: self._digest_of(name) for name in {*files, *listed}}
            digests = {name: _digest(content) for name, content in files.items()}
            stale = self._stale(listed, files)
            edited = [name for name in stale if present[name] != listed[name]]
            lost = [name for name in files if present[name] not in (None, listed.get(name), digests[name])]

            self.path.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=".sdp-export-", dir=self.path) as staging:
                changed = {name: content for name, content in files.items() if present[name] != digests[name]}
                # The list comes first and last, so that an export which is killed leaves no file unlisted.
                steps = [(self._manifest, _dumped(digests | listed)), *changed.items()]
                steps.append((self._manifest, _dumped(digests)))
                moves = [(Path(staging, str(number)), self.path / name) for number, (name, _) in enumerate(steps)]
                for (staged, _), (_, content) in zip(moves, steps, strict=True):
                    staged.write_bytes(content)
                for staged, place in moves[:-1]:
                    place.parent.mkdir(parents=True, exist_ok=True)
                    staged.replace(place)
                for name in sorted(set(stale) - set(edited)):
                    self._remove(name)
                os.replace(*moves[-1])
        return [
            *([f"Replaced files that had been edited or written by hand: {some(sorted(lost), 3)}."] if lost else []),
            *(
                [f"No longer part of the export, and kept because of your edits: {some(sorted(edited), 3)}."]
                if edited
                else []
            ),
        ]

    def _check(self, files: Mapping[str, bytes], force: bool) -> None:
        spellings: dict[str, str] = {}
        for name in files:
            if (twin := spellings.setdefault(name.casefold(), name)) != name:
                cause = f"{twin} and {name} would be one file on a disk that ignores letter case."
                raise ExportError(cause, "Rename one of the two in the project.")
            if (self.path / name).is_dir():
                raise ExportError(f"{self.path / name} is a folder, where the export has a file.", "Move it away.")
        for folder in sorted({self.path / parent for name in files for parent in Path(name).parents}):
            if os.path.lexists(folder) and not folder.is_dir():
                raise ExportError(f"{folder} is not a folder.", "Move it away, or pass another --out.")
            if not self._holds(folder):
                raise ExportError(f"{folder} is a link that leads out of {self.path}.", "Pass another --out.")
        if not force and (taken := [name for name in files if os.path.lexists(self.path / name)]):
            raise ExportError(
                f"{self.path} already has {some(sorted(taken), 3)}.", "Pass --force to overwrite, or another --out."
            )
        if not force and any(map(self._digest_of, self._listed())):
            raise ExportError(f"{self.path} holds an earlier export.", "Pass --force to replace it, or another --out.")

    def _stale(self, listed: Mapping[str, str], files: Mapping[str, bytes]) -> list[str]:
        """On a disk that ignores letter case, a file whose name has changed only so is still in use."""
        places = {name.casefold(): self.path / name for name in files}

        def is_stale(name: str) -> bool:
            path, twin = self.path / name, places.get(name.casefold())
            return path.is_file() and not (twin and twin.exists() and twin.samefile(path))

        return sorted(filter(is_stale, listed.keys() - files.keys()))

    def _listed(self) -> dict[str, str]:
        path = self.path / self._manifest
        if not path.is_file():
            return {}
        with suppress(ValueError, KeyError, TypeError, AttributeError, RecursionError):
            manifest = json.loads(path.read_bytes())
            listed = {name: str(digest) for name, digest in manifest["files"].items()}
            if manifest["format"] <= _FORMAT and all(self._holds((self.path / name).parent) for name in listed):
                return listed
        raise ExportError(
            f"{path} is damaged, comes from a later sdp-dagster, or lists files outside its folder.",
            "Restore it, or export to an empty folder.",
        )

    def _holds(self, folder: Path) -> bool:
        return Path(os.path.realpath(folder)).is_relative_to(os.path.realpath(self.path))

    def _digest_of(self, name: str) -> str | None:
        path = self.path / name
        return _digest(path.read_bytes()) if path.is_file() else None

    def _remove(self, name: str) -> None:
        (self.path / name).unlink()
        # Up to the first folder that still holds something.
        with suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (self.path / parent).rmdir()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            place = error.filename2 or error.filename or self.path
            cause = f"The export cannot use {place}: {error.strerror or error}."
            raise ExportError(cause, "Correct that, or pass another --out.") from None


def _digest(content: bytes) -> str:
    # A checkout that changes line ends has made no edit.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:16]


def _dumped(digests: Mapping[str, str]) -> bytes:
    return json.dumps({"format": _FORMAT, "files": digests}, indent=1, sort_keys=True).encode() + b"\n"
