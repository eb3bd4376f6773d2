"""Failures that name a file."""

from sdp_dagster.backends.data_files import DataFile
from sdp_dagster.errors import EngineError


class UnreadableFile(EngineError):
    """A file that stops its table."""

    def __init__(self, file: DataFile, cause: str, fix: str = "") -> None:
        fix = f"{fix}, or correct or remove the file." if fix else "Correct or remove the file."
        super().__init__(f"The file {file.uri.removeprefix('file:')} {cause}.", fix)


class VanishedFile(EngineError):
    """A file that was listed and was gone when it was to be read."""

    def __init__(self, file: DataFile) -> None:
        super().__init__(
            f"The file {file.uri.removeprefix('file:')} was listed, and is gone.", "Run again, with or without it."
        )


class CorruptFile(UnreadableFile):
    """A damaged file, which `ignoreCorruptFiles` skips."""
