"""What a storage path or a Spark master is, told from its text."""

import re

_S3 = re.compile(r"s3a?://")
# Not `local-cluster`, whose executors are processes of their own.
_LOCAL_MASTER = re.compile(r"local(\[[^\]]*\])?")


def is_on_s3(path: str) -> bool:
    return bool(_S3.match(path))


def is_local_master(master: str) -> bool:
    return bool(_LOCAL_MASTER.fullmatch(master))


def split_pattern(written: str, resolved: str) -> tuple[str, str]:
    """Wildcards count only where they were written: the project's own folder may hold brackets."""
    parts = [part for part in written.split("/") if part]
    depth = next((len(parts) - i for i, part in enumerate(parts) if re.search(r"[*?\[{]", part)), 0)
    root, *pattern = resolved.rstrip("/").rsplit("/", depth)
    return root or "/", "/".join(pattern)


def escaped(path: str) -> str:
    """Spark takes a path for a pattern."""
    return re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", path)
