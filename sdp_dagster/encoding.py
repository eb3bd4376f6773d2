"""Guesses the encoding of a text file. Nothing else in the product does."""

from charset_normalizer import from_bytes

# What editors, Excel and Windows tools write, the likeliest first. Given every code page to choose from,
# charset-normalizer takes most short Western files for Central European or Asian ones.
_NARROW = ["utf_8", "cp1252", "cp1251"]
# In these, every comma and line break has a zero byte.
_WIDE = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
# Data this long may be only the start of a file.
_SAMPLE_BYTES = 1024


def encoding_of(data: bytes) -> str | None:
    """Python's name for the encoding of a file or of its first kilobytes, or None if they are not text.

    Text that is decoded with it may still start with a byte order mark.
    """
    names = _NARROW + _WIDE if b"\0" in data else _NARROW
    matches = from_bytes(_whole_characters(data), cp_isolation=names, threshold=0.5, preemptive_behaviour=False)
    # Other encodings hardly ever happen to be valid UTF-8, so it wins. Then the least garbled reading does.
    best = min(matches, key=lambda m: (m.encoding != "utf_8", m.chaos, names.index(m.encoding)), default=None)
    return best.encoding if best else None


def _whole_characters(data: bytes) -> bytes:
    """Drops the last few bytes of a sample, which may have been cut in the middle of a character."""
    if len(data) < _SAMPLE_BYTES:
        return data
    # In all these encodings a character ends after two ASCII bytes, at a multiple of four.
    ends = range(len(data) // 4 * 4, 0, -4)
    return data[: next((end for end in ends if data[end - 2 : end].isascii()), None)]
