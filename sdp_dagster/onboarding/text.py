"""Reads a file as text, however it was saved."""

import codecs
from pathlib import Path

from sdp_dagster.onboarding.diagnostics import Diagnostics, shown_file
from sdp_dagster.onboarding.views import MAX_BYTES, View
from sdp_runtime.spec import Location

# UTF-32's mark starts like UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(view: View, path: Path, diagnostics: Diagnostics, named_at: Location | None = None) -> str | None:
    start = Location(str(path), 1)
    kind = view.kind(path)
    content = view.read(path) if kind == "file" else "it is not a file" if kind else "it does not exist"
    if isinstance(content, str):
        diagnostics.error(
            "missing-file",
            named_at or start,
            f"Cannot read {shown_file(path)}: {content}.",
            "Correct the path (a relative one starts at the file that names it), "
            "or rewrite it with `paths` in sdp.yml or --map FROM=TO.",
        )
        return None
    if len(content) > MAX_BYTES:
        diagnostics.error("limit", start, "The file is larger than 64 MiB.", "Split it into several files.")
        return None
    try:
        text = content.decode(_encoding(content))
    except UnicodeDecodeError as error:
        diagnostics.error(
            "encoding",
            Location(str(path), content.count(b"\n", 0, error.start) + 1),
            f"The file is not valid {error.encoding.upper()}: it has the byte 0x{content[error.start]:02x}.",
            "Save it as UTF-8.",
        )
        return None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _encoding(content: bytes) -> str:
    for mark, name in _MARKS:
        if content.startswith(mark):
            return name
    # These files start with an ASCII character, whose other byte in UTF-16 is zero.
    return {0: "utf-16-be", 1: "utf-16-le"}.get(content[:2].find(b"\0"), "utf-8")
