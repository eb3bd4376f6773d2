"""Paths on the local file system or in a bucket, behind the few operations that the engine uses."""

import os
import posixpath
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from sdp_dagster.errors import EngineError

if TYPE_CHECKING:
    from sdp_dagster.backends.spark.warehouse.s3.bucket import S3Bucket


@dataclass(frozen=True)
class ObjectPath:
    """The part of `pathlib.Path` that means the same in a bucket, where a folder is only a prefix."""

    # The scheme and the bucket's name.
    anchor: str
    key: str
    bucket: "S3Bucket" = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.anchor}/{self.key}"

    def __truediv__(self, name: str) -> "ObjectPath":
        return replace(self, key=self.prefix + name)

    def joinpath(self, *names: str) -> "ObjectPath":
        return self / "/".join(names)

    @property
    def prefix(self) -> str:
        return f"{self.key}/" if self.key else ""

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return Path(self.name).stem

    @property
    def parent(self) -> "ObjectPath":
        return replace(self, key=self.key.rpartition("/")[0])

    def is_file(self) -> bool:
        # A key is listed before all that start with it.
        first = next(self.bucket.listing(self.key, recursive=False), None)
        return first is not None and first.key == self.key

    def is_dir(self) -> bool:
        return any(self.bucket.listing(self.prefix, recursive=False))

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self) -> Iterator["ObjectPath"]:
        return self.glob("*")

    def glob(self, pattern: str) -> Iterator["ObjectPath"]:
        """A level at a time, so that the files of tables and checkpoints below are not listed."""
        first, _, rest = pattern.partition("/")
        for item in self.bucket.listing(self.prefix, recursive=False):
            child = replace(self, key=item.key.rstrip("/"))
            if child.key == self.key or not fnmatchcase(child.name, first):
                continue
            if not rest:
                yield child
            elif item.key.endswith("/"):
                yield from child.glob(rest)

    def walk(self) -> Iterator[tuple[str, str, int, int, str]]:
        """Each file's relative name, URI, size, modification time and ETag. The path itself may be the file."""
        below = list(self.bucket.listing(self.prefix, recursive=True))
        files = {item.key: item for item in below if not item.key.endswith("/")}
        for key, size, at, etag in files.values():
            if size and "//" in f"/{key}" and (other := as_spark_reads(key)) in files:
                raise EngineError(
                    f"Spark would read {self.anchor}/{other} twice, and never {self.anchor}/{key}.",
                    "Rename the latter, without a doubled slash.",
                )
            yield key.removeprefix(self.prefix), f"{self.anchor}/{key}", size, at, etag
        own = None if below else next(self.bucket.listing(self.key, recursive=False), None)
        if own and own.key == self.key:
            yield self.name, str(self), own.size, own.modified_ms, own.etag

    def read_bytes(self) -> bytes:
        if (content := self.bucket.get(self.key)) is None:
            raise FileNotFoundError(str(self))
        return content

    def open(self, mode: Literal["rb"]) -> BytesIO:
        return BytesIO(self.read_bytes())

    def write_bytes(self, content: bytes) -> None:
        self.bucket.put(self.key, content)

    def unlink(self, missing_ok: Literal[True]) -> None:
        self.bucket.delete([self.key])

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        """A folder exists once it holds a file."""


AnyPath = Path | ObjectPath


def as_spark_reads(key: str) -> str:
    """To a bucket `a//b` and `a/./b` are keys of their own. Hadoop takes both for `a/b`."""
    return posixpath.normpath(f"/{key}").strip("/")


def local_path(resolved: str) -> Path:
    if not Path(resolved).is_absolute():
        raise EngineError(
            f"Spark keeps Delta tables in a local folder or on S3, and {resolved} is neither.",
            "Rewrite the path under `paths` in sdp.yml, or with --map.",
        )
    return Path(resolved)


def names_in(folder: AnyPath) -> list[str]:
    """Empty if there is no such folder."""
    try:
        return os.listdir(folder) if isinstance(folder, Path) else [child.name for child in folder.iterdir()]
    except (FileNotFoundError, NotADirectoryError):
        return []


def files_below(folder: AnyPath) -> tuple[list[str], list[str]]:
    """The names of its files, and of its folders."""
    if isinstance(folder, Path):
        _, folders, files = next(os.walk(folder), ("", [], []))
        return files, folders
    names = [item.key.removeprefix(folder.prefix) for item in folder.bucket.listing(folder.prefix, recursive=False)]
    return [n for n in names if n and not n.endswith("/")], [n.rstrip("/") for n in names if n.endswith("/")]


def all_files(folder: AnyPath) -> dict[str, tuple[int, float]]:
    """The size and modification time of every file below it, by name."""
    if isinstance(folder, ObjectPath):
        return {name: (size, at / 1000) for name, _, size, at, _ in folder.walk()}
    found = ((file, file.stat()) for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): (stat.st_size, stat.st_mtime) for file, stat in found}


def remove_tree(folder: AnyPath, ignore_errors: bool = False) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors)
    else:
        folder.bucket.delete([item.key for item in folder.bucket.listing(folder.prefix, recursive=True)])


def move_table(table: AnyPath, to: AnyPath) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(table, Path) and isinstance(to, Path):
        shutil.move(table, to)
        return
    names = list(all_files(table))
    for name in names:
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        (to / name).write_bytes((table / name).read_bytes())
    # A bucket has no rename. With the newest commit going first, a kill leaves an earlier version and not a ruin.
    for name in sorted((name for name in names if name.startswith("_delta_log/")), reverse=True):
        (table / name).unlink(missing_ok=True)
    remove_tree(table)
