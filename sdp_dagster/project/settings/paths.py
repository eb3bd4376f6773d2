"""Where a path in an onboarding file leads on this machine."""

import os
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import unquote

from sdp_runtime.spec import StoragePath

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")


def is_remote(path: str) -> bool:
    return bool(_SCHEME.match(path))


def is_on_databricks(path: str) -> bool:
    return is_remote(path) or path.startswith(("/Volumes/", "/Workspace/", "/mnt/", "/databricks-datasets/"))


def fetchable(path: str) -> str | None:
    """The path by which the workspace serves a file, if it does."""
    plain = posixpath.normpath(path.removeprefix("dbfs:"))
    return plain if plain.startswith(("/Volumes/", "/Workspace/")) else None


def anchored(path: str, base: str | Path) -> str:
    """A local path made absolute. Any other stays as it is."""
    if path.startswith("file:"):
        path = unquote(re.sub(r"^file:(//(?=/))?", "", path))
    # No file has a NUL in its name, and the system's functions raise an error at one.
    path = path.replace("\0", "\ufffd")
    return path if is_remote(path) else os.path.normpath(os.path.join(base, os.path.expanduser(path)))


def _tidy(path: str) -> str:
    # `{uc_volume_path}/conf` gives a doubled slash.
    return re.sub(r"(?<=[^:/])//+", "/", path).rstrip("/")


class PathRewriter:
    """Replaces the prefixes that `paths` and --map name."""

    def __init__(self, rewrites: Mapping[str, str]) -> None:
        """Takes prefixes and their anchored replacements."""
        self._rewrites = {_tidy(prefix): replacement for prefix, replacement in reversed(list(rewrites.items()))}

    def resolve(self, written: str, base: str | Path) -> StoragePath:
        path = _tidy(written)
        end = len(path) if self._rewrites else -1
        while end >= 0:
            if (replacement := self._rewrites.get(path[:end])) is not None:
                return StoragePath(written, anchored(replacement.rstrip("/") + path[end:], base))
            end = path.rfind("/", 0, end)
        return StoragePath(written, anchored(path or "/", base))
