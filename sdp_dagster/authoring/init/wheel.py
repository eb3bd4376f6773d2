"""The running sdp-dagster as a wheel. No index has the package, so a project's CI installs it from this."""

import base64
import hashlib
import io
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import sdp_dagster
import sdp_runtime

# Code, and the package data of pyproject.toml.
_SUFFIXES = (".py", ".typed", ".properties", ".toml", ".yaml")
_WHEEL = "Wheel-Version: 1.0\nGenerator: sdp-dagster\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def own_wheel() -> tuple[str, bytes]:
    """Its file name and its content, which is the same each time."""
    installed = distribution("sdp-dagster")
    stem = f"sdp_dagster-{installed.version}"
    members = {
        path.relative_to(home.parent).as_posix(): path.read_bytes()
        for home in (Path(package.__path__[0]) for package in (sdp_dagster, sdp_runtime))
        for path in sorted(home.rglob("*"))
        if path.suffix in _SUFFIXES or (path.is_file() and "templates" in path.relative_to(home).parts)
    }
    facts = {
        "METADATA": installed.read_text("METADATA") or installed.read_text("PKG-INFO"),
        "entry_points.txt": installed.read_text("entry_points.txt"),
        "WHEEL": _WHEEL,
    }
    members |= {f"{stem}.dist-info/{name}": text.encode() for name, text in facts.items() if text}
    record = f"{stem}.dist-info/RECORD"
    lines = [f"{name},sha256={_hash(content)},{len(content)}\n" for name, content in members.items()]
    members[record] = "".join([*lines, f"{record},,\n"]).encode()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return f"{stem}-py3-none-any.whl", packed.getvalue()


def _hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
