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


def anchored(path: str, base: Path) -> str:
    """A local path made absolute. Any other stays as it is."""
    if path.startswith("file:"):
        path = unquote(re.sub(r"^file:(//(?=/))?", "", path))
    return path if is_remote(path) else os.path.normpath(base / os.path.expanduser(path))


def _tidy(path: str) -> str:
    # `{uc_volume_path}/conf` gives a doubled slash.
    return re.sub(r"(?<=[^:/])//+", "/", path).rstrip("/")


class PathRewriter:
    def __init__(self, rewrites: Mapping[str, str]) -> None:
        """Takes prefixes and their anchored replacements."""
        self._rewrites = sorted(((_tidy(k), v) for k, v in rewrites.items()), key=lambda pair: -len(pair[0]))

    def resolve(self, written: str, base: Path) -> StoragePath:
        path = _tidy(written)
        for prefix, replacement in self._rewrites:
            if path == prefix or path.startswith(prefix + "/"):
                return StoragePath(written, anchored(replacement.rstrip("/") + path[len(prefix) :], base))
        return StoragePath(written, anchored(path or "/", base))
