"""Guesses the encoding of a text file. Nothing else in the product does."""

import codecs

from charset_normalizer import from_bytes

# What editors, Excel and Windows tools write, the likeliest first, with a name that Python and Java both know.
# Given every code page to choose from, charset-normalizer takes most short Western files for other ones.
_NARROW = {"utf_8": "UTF-8", "cp1252": "windows-1252", "cp1251": "windows-1251"}
# In these, every comma and line break has a zero byte.
_WIDE = {"utf_16": "UTF-16", "utf_32": "UTF-32", "utf_16_le": "UTF-16LE", "utf_16_be": "UTF-16BE"}
# Binary formats such as tar fill their fields with zero bytes. Text has them at most at its end.
_PADDING = bytes(8)
# Data this long may be only the start of a file.
_SAMPLE_BYTES = 1024


def encoding_of(data: bytes) -> str | None:
    """The encoding of a file or of its first kilobytes, or None if they are not text.

    Text that is decoded with it may still start with a byte order mark.
    """
    if _PADDING in data.rstrip(b"\0"):
        return None
    names = _NARROW | _WIDE if b"\0" in data else _NARROW
    matches = from_bytes(_whole_characters(data), cp_isolation=[*names], threshold=0.5, preemptive_behaviour=False)
    # Other encodings hardly ever happen to be valid UTF-8, so it wins. Then the least garbled reading does.
    best = min(matches, key=lambda m: (m.encoding != "utf_8", m.chaos, [*names].index(m.encoding)), default=None)
    return names[best.encoding] if best else None


def declared_encoding(data: bytes, named: str | None) -> str | None:
    """The encoding that is beyond doubt: by a byte order mark, by zero bytes, or else as a reader option names it."""
    if data.startswith(codecs.BOM_UTF8):
        return "UTF-8"
    return guess if b"\0" in data and (guess := encoding_of(data)) in _WIDE.values() else named


def text_of(data: bytes, encoding: str, is_cut: bool) -> str | None:
    """The text without its byte order mark, or None if it is not text in that encoding."""
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(data, final=not is_cut)
    except UnicodeError:
        return None
    return None if "\0" in text[:20] else text.removeprefix("\ufeff")


def _whole_characters(data: bytes) -> bytes:
    """Drops the last few bytes of a sample, which may have been cut in the middle of a character."""
    if len(data) < _SAMPLE_BYTES:
        return data
    # In all these encodings a character ends after two ASCII bytes, at a multiple of four.
    ends = range(len(data) // 4 * 4, 0, -4)
    return data[: next((end for end in ends if data[end - 2 : end].isascii()), None)]
