"""The start of a data set's text files, and what is learnt from it."""

import bz2
import codecs
import gzip
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from io import BufferedIOBase
from pathlib import Path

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
_EXCEL = "windows-1252"


class Unusable(Exception):
    """Why no flow could read these files, and the way out."""


@dataclass
class FileLayout:
    options: dict[str, str] = field(default_factory=dict)
    # By column. Empty leaves the schema to the first run.
    types: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    # Why the files may be different tables.
    mismatch: str = ""


@dataclass(frozen=True)
class Head:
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
    # Files in different folders may have one name.
    folder = os.path.commonpath([file.parent for file in chosen]) if chosen else ""
    for done, file in enumerate(chosen):
        share = left // (count - done)
        name = os.path.relpath(file, folder)
        content = _start(file, share + 1)
        is_cut = len(content) > share
        left, is_partial = left - min(len(content), share), is_partial or is_cut
        text, encoding = decoded(content, given.get("encoding") or given.get("charset"), name, is_cut)
        if encoding == _EXCEL:
            layout.options["encoding"] = _EXCEL
            layout.notes.append(f"It is not UTF-8, so it is read as {_EXCEL}. To correct that, set `encoding`.")
        elif encoding == "utf-8" and not text.isascii():
            in_utf8 = name
        if in_utf8 and "encoding" in layout.options:
            raise Unusable(f"{in_utf8} is in UTF-8, and other files are not. Save them all as UTF-8.")
        yield Head(name, text[: text.rfind("\n") + 1] or text if is_cut else text, is_cut)
    if is_partial:
        layout.notes.append("The types come from a sample. A value that does not fit goes to _rescued_data.")


def decoded(content: bytes, named: str | None, name: str, is_cut: bool = False) -> tuple[str, str]:
    """The text and its encoding: by its mark, as named, or else UTF-8 or what Excel writes."""
    marks = {"utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)}
    known = next((codec for codec, mark in marks.items() if content.startswith(mark)), named)
    known = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else known
    for encoding in [known] if known else ["utf-8", _EXCEL]:
        try:
            text = codecs.getincrementaldecoder(encoding)().decode(content, not is_cut)
        except (UnicodeError, LookupError):
            continue
        if "\0" not in text[:20]:
            return text, encoding
    raise Unusable(f"{name} is not {known or 'UTF-8'} text. Save it as UTF-8.")


def _start(file: Path, size: int) -> bytes:
    try:
        with _OPENERS.get(file.suffix.lower(), lambda path: path.open("rb"))(file) as stream:
            return stream.read(size)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise Unusable(f"{file.name} cannot be read ({cause}). Correct or remove it.") from None
