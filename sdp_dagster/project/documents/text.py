"""Reads a file as text, however it was saved."""

from pathlib import Path

from sdp_dagster.encoding import declared_encoding
from sdp_dagster.project.diagnostics import Diagnostics, shown_file
from sdp_dagster.project.documents.file_systems import FileSystem
from sdp_dagster.project.limits import MAX_BYTES, MAX_TEXT
from sdp_runtime.spec import Location


def read_text(
    file_system: FileSystem,
    path: Path,
    diagnostics: Diagnostics,
    named_at: Location | None = None,
    is_code: bool = False,
) -> str | None:
    """DDL and Python take far more memory to parse than their size, so `is_code` lowers the limit."""
    start = Location(str(path), 1)
    kind = file_system.kind(path)
    content = file_system.read(path) if kind == "file" else "it is not a file" if kind else "it does not exist"
    if isinstance(content, str):
        diagnostics.error(
            "missing-file",
            named_at or start,
            f"Cannot read {shown_file(path)}: {content}.",
            "Correct the path (a relative one starts at the file that names it), "
            "or rewrite it with `paths` in sdp.yml or --map FROM=TO.",
        )
        return None
    if len(content) > (limit := MAX_TEXT if is_code else MAX_BYTES):
        fix = "Shorten it." if is_code else "Split it into several files."
        diagnostics.error("limit", start, f"The file is larger than {limit >> 20} MiB.", fix)
        return None
    try:
        # A Windows code page is refused: a wrong guess would change the text in rules, and so the rows.
        text = content.decode(declared_encoding(content, None) or "utf-8")
    except UnicodeDecodeError as error:
        diagnostics.error(
            "encoding",
            Location(str(path), content.count(b"\n", 0, error.start) + 1),
            f"The file is not valid {error.encoding.upper()}: it has the byte 0x{content[error.start]:02x}.",
            "Save it as UTF-8.",
        )
        return None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
