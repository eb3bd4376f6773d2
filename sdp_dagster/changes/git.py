"""A project's files as a git commit has them, under the paths of the working tree."""

import fnmatch
import os
import subprocess
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from sdp_dagster.project.documents.file_systems import FileSystem, Kind
from sdp_dagster.project.limits import MAX_BYTES

_LINK, _SUBMODULE = "120000", "160000"
_MAX_LINKS = 40


class GitError(Exception):
    """Git failed, or cannot be run."""


class GitFileSystem(FileSystem):
    """The files as a commit has them. Those that git does not keep, such as ignored ones, come from the disk."""

    def __init__(self, inside: Path, ref: str) -> None:
        self.top = inside if inside.is_dir() else inside.parent
        self.top = Path(os.fsdecode(self._git("rev-parse", "--show-toplevel").rstrip(b"\n")))
        commit = self._git("rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}").decode().strip()
        # Path to mode and object.
        self._entries: dict[str, tuple[str, str]] = {}
        self._children: dict[str, list[str]] = {".": []}
        for line in filter(None, self._git("ls-tree", "-r", "-t", "-z", commit).split(b"\0")):
            facts, _, name = os.fsdecode(line).partition("\t")
            mode, _, blob = facts.split()
            self._entries[name] = (mode, blob)
            self._children.setdefault(str(PurePosixPath(name).parent), []).append(PurePosixPath(name).name)
        ignored = self._git("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        self._ignored = {os.fsdecode(name).rstrip("/") for name in ignored.split(b"\0")}
        self._commit = commit
        self._resolved = cache(Path.resolve)
        command = ["git", "cat-file", "--batch"]
        self._reader = subprocess.Popen(command, cwd=self.top, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def close(self) -> None:
        self._reader.communicate()

    def earlier_place(self, path: Path, files: Sequence[Path]) -> Path:
        """Where a project was, if it has been moved since with any of these files of its own."""
        if self.kind(path):
            return path
        words = os.fsdecode(self._git("diff", "-z", "-M", "--diff-filter=R", "--name-status", self._commit)).split("\0")
        renamed = dict(zip(words[2::3], words[1::3], strict=False))
        for file in (file for file in (path, *files) if file.is_relative_to(path)):
            if old := renamed.get(self.name_of(file) or ""):
                return [self.top / old, *(self.top / old).parents][len(file.relative_to(path).parts)]
        return path

    def kind(self, path: Path) -> Kind:
        name = self.name_of(path)
        if name is None:
            return super().kind(path)
        return "folder" if name in self._children else "file" if name in self._entries else None

    def read(self, path: Path) -> bytes | str:
        name = self.name_of(path)
        return super().read(path) if name is None else self._blob(self._entries[name][1])[: MAX_BYTES + 1]

    def glob(self, folder: Path, pattern: str) -> list[str]:
        return sorted(set(map(str, self._matches(folder, PurePosixPath(pattern).parts))))

    def _matches(self, place: Path, parts: Sequence[str]) -> Iterator[Path]:
        if not parts:
            yield from [place] if self.kind(place) else []
        elif not set("*?[") & set(parts[0]):
            yield from self._matches(Path(os.path.normpath(place / parts[0])), parts[1:])
        else:
            names = [name for name in self._list(place) if parts[0].startswith(".") or not name.startswith(".")]
            if parts[0] == "**":
                yield from self._matches(place, parts[1:])
            for name in fnmatch.filter(names, parts[0]):
                yield from self._matches(place / name, parts if parts[0] == "**" else parts[1:])

    def _list(self, folder: Path) -> list[str]:
        name = self.name_of(folder)
        on_disk = os.listdir(folder) if folder.is_dir() else []
        if name is None:
            return on_disk
        return [*self._children.get(name, []), *(n for n in on_disk if self.name_of(folder / n) is None)]

    def name_of(self, path: Path, links: int = 0) -> str | None:
        """Its path in the commit, after the commit's own links. None leaves it to the disk."""
        # The way into the repository may have links too.
        way = next((f for f in (*reversed(path.parents), path) if self._resolved(f).is_relative_to(self.top)), None)
        if way is None or links > _MAX_LINKS:
            return None
        parts = (*self._resolved(way).relative_to(self.top).parts, *path.relative_to(way).parts)
        for depth in range(1, len(parts) + 1):
            mode, blob = self._entries.get("/".join(parts[:depth]), ("", ""))
            if mode == _SUBMODULE:
                return None
            if mode == _LINK:
                target = self.top.joinpath(*parts[: depth - 1], os.fsdecode(self._blob(blob)))
                return self.name_of(Path(os.path.normpath(target.joinpath(*parts[depth:]))), links + 1)
        name = "/".join(parts) or "."
        return None if name not in self._entries and name != "." and self._is_ignored(name) else name

    def _is_ignored(self, name: str) -> bool:
        parts = name.split("/")
        return ".sdp" in parts or any("/".join(parts[:depth]) in self._ignored for depth in range(1, len(parts) + 1))

    def _blob(self, id: str) -> bytes:
        assert self._reader.stdin is not None
        assert self._reader.stdout is not None
        self._reader.stdin.write(f"{id}\n".encode())
        self._reader.stdin.flush()
        header = self._reader.stdout.readline().split()
        if len(header) != 3:
            raise GitError(f"the object {id} is missing")
        return self._reader.stdout.read(int(header[2]) + 1)[:-1]

    def _git(self, *arguments: str) -> bytes:
        try:
            done = subprocess.run(["git", *arguments], cwd=self.top, capture_output=True)
        except OSError as error:
            raise GitError(f"git cannot be run: {error.strerror}") from None
        if done.returncode:
            raise GitError(done.stderr.decode(errors="replace").strip().removeprefix("fatal: ").partition("\n")[0])
        return done.stdout
