"""Writes the new files, all or none, and makes two `add` commands take turns."""

import fcntl
import os
import secrets
import stat
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sdp_dagster.authoring.add.request import AddError
from sdp_dagster.project.diagnostics import shown_file


@contextmanager
def turn_in(folder: Path) -> Iterator[None]:
    """The lock is on the folder itself, so that a failure leaves no file behind."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems have no such lock. There, `write` still notices a changed file.
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def write(file: Path, old: bytes | None, new: bytes, side_files: Mapping[Path, bytes]) -> None:
    """The onboarding file is replaced last, so a kill leaves at most side files that nothing names."""
    real = Path(os.path.realpath(file))
    if old is not None and not os.access(real, os.W_OK):
        raise AddError(f"{shown_file(file)} is read-only. Make it writable, or name another file.")
    draft = real.with_name(f".add-{secrets.token_hex(8)}")
    current = file
    try:
        with ExitStack() as undo:
            for current, content in side_files.items():
                _create(current, content, None, undo)
            current = file
            _create(draft, new, None if old is None else real.stat(), undo)
            if (real.read_bytes() if real.exists() else None) != old:
                raise AddError(f"{shown_file(file)} changed while rows were being added. Run the command again.")
            os.replace(draft, real)
            undo.pop_all()
    except OSError as error:
        raise AddError(f"Cannot write {shown_file(current)}: {error.strerror}. Correct that, and try again.") from None


def _create(path: Path, content: bytes, like: os.stat_result | None, undo: ExitStack) -> None:
    for folder in reversed([parent for parent in path.parents if not parent.exists()]):
        folder.mkdir()
        undo.callback(folder.rmdir)
    with path.open("xb") as file:
        undo.callback(path.unlink, missing_ok=True)
        if like:
            with suppress(PermissionError):
                os.fchown(file.fileno(), like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
            os.fchmod(file.fileno(), stat.S_IMODE(like.st_mode))
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
