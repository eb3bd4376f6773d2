"""The start of a data set's text files, and what is learnt from it."""

import bz2
import gzip
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path

from sdp_dagster.encoding import declared_encoding, encoding_of, text_of

_MAX_FILES = 200
_MAX_BYTES = 16 << 20
_OPENERS: dict[str, Callable[[Path], BufferedIOBase]] = {
    ".gz": gzip.GzipFile,
    ".gzip": gzip.GzipFile,
    ".bz2": bz2.BZ2File,
}
# Spark reads these too, and Python's standard library does not.
OTHER_CODECS = (".zst", ".zstd", ".deflate", ".snappy", ".lz4")
COMPRESSED = (*_OPENERS, *OTHER_CODECS)


class Unusable(Exception):
    """Why no flow could read these files, and the way out."""


@dataclass
class FileLayout:
    """The reader options and column types that were worked out for a set of files."""

    options: dict[str, str] = field(default_factory=dict)
    # By column. Empty leaves the schema to the first run.
    types: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Why the files may be different tables.
    mismatch: str = ""


@dataclass(frozen=True)
class Head:
    """The decoded start of one data file."""

    name: str
    text: str
    # If so, it ends after a whole line.
    is_cut: bool


def heads(files: Sequence[Path], given: Mapping[str, str], layout: FileLayout) -> Iterator[Head]:
    """Sets the layout's encoding. `given` has the user's reader options, in lower case."""
    # Spread over all, since a new column shows in the latest files.
    count = min(len(files), _MAX_FILES)
    chosen = [files[i * (len(files) - 1) // max(count - 1, 1)] for i in range(count)]
    left, is_partial, in_utf8 = _MAX_BYTES, count < len(files), None
    named = given.get("encoding") or given.get("charset")
    # Files in different folders may have one name.
    folder = os.path.commonpath([file.parent for file in chosen]) if chosen else ""
    for done, file in enumerate(chosen):
        share = left // (count - done)
        name = os.path.relpath(file, folder)
        content = _start(file, share + 1)
        is_cut = len(content) > share
        left, is_partial = left - min(len(content), share), is_partial or is_cut
        text, encoding = decoded(content, named, name, is_cut)
        # A byte order mark, which UTF-16 and UTF-32 stand for, needs no option.
        if not named and encoding not in ("UTF-8", "UTF-16", "UTF-32"):
            if layout.options.setdefault("encoding", encoding) != encoding:
                raise Unusable(f"{name} seems to be in {encoding}, and other files not. Pass --option encoding=NAME.")
            layout.notes.append(f"It is not UTF-8, so it is read as {encoding}. To correct that, set `encoding`.")
        elif encoding == "UTF-8" and not text.isascii():
            in_utf8 = name
        if in_utf8 and "encoding" in layout.options:
            raise Unusable(f"{in_utf8} is in UTF-8, and other files are not. Save them all as UTF-8.")
        yield Head(name, text[: text.rfind("\n") + 1] or text if is_cut else text, is_cut)
    if is_partial:
        layout.notes.append("The types come from a sample. A value that does not fit goes to _rescued_data.")


def decoded(content: bytes, named: str | None, name: str, is_cut: bool = False) -> tuple[str, str]:
    """The text and its encoding. `named` is the user's choice of encoding."""
    encoding = declared_encoding(content, named) or encoding_of(content) or "UTF-8"
    if (text := text_of(content, encoding, is_cut)) is None:
        raise Unusable(f"{name} is not {encoding} text. Save it as UTF-8.")
    return text, encoding


def _start(file: Path, size: int) -> bytes:
    try:
        with _OPENERS.get(file.suffix.lower(), lambda path: path.open("rb"))(file) as stream:
            return stream.read(size)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise Unusable(f"{file.name} cannot be read ({cause}). Correct or remove it.") from None
