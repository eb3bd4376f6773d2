"""Puts rows into the text of an onboarding file, around what is there."""

import codecs
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml

from sdp_dagster.authoring.add.file_systems import Overlay
from sdp_dagster.authoring.add.request import AddError
from sdp_dagster.dataflowspec.reading.files import as_yaml
from sdp_dagster.encoding import declared_encoding
from sdp_dagster.project.diagnostics import Diagnostics, shown_file
from sdp_dagster.project.documents.document import Node, read_document
from sdp_dagster.project.documents.file_systems import FileSystem
from sdp_dagster.project.documents.placeholders import PLACEHOLDER

Rows = Sequence[Mapping[str, object]]
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_OPENING = (
    yaml.BlockSequenceStartToken,
    yaml.BlockMappingStartToken,
    yaml.FlowSequenceStartToken,
    yaml.FlowMappingStartToken,
)
_CLOSING = (yaml.BlockEndToken, yaml.FlowSequenceEndToken, yaml.FlowMappingEndToken)


@dataclass(frozen=True)
class Appended:
    """An onboarding file's content after rows were added to it."""

    content: bytes
    # The new rows alone.
    text: str
    # The first line of each new row.
    lines: list[int]


def append_rows(path: Path, content: bytes, rows: Rows) -> Appended:
    codec = _codec(content)
    whole = content.decode(codec)
    old = whole.lstrip("\ufeff")
    ending = re.search(r"\r\n|\n|\r", old)
    editor = _Editor(old, rows, ending[0] if ending else "\n")
    new = editor.json() if is_json(path, old) else editor.yaml()
    result = (whole[: len(whole) - len(old)] + new).encode(codec)

    before, after = _read(path, content), _read(path, result)
    wanted = [*(_settled(node.plain()) for node in before), *map(_settled, rows)]
    if [_settled(node.plain()) for node in after] != wanted:
        raise AddError(
            f"Rows cannot be added to {shown_file(path)} without changing what it says. "
            "Write it as a plain list of rows, or name another file."
        )
    return Appended(result, editor.added, [node.at.line for node in after[len(before) :]])


def is_json(path: Path, text: str) -> bool:
    if {suffix.lower() for suffix in path.suffixes[-2:]} & {".yml", ".yaml"}:
        return False
    return text.lstrip()[:1] in ("[", "{") or (not text.strip() and ".json" in path.name.lower())


def _codec(content: bytes) -> str:
    """One that keeps the byte order, and the mark as a character."""
    name = declared_encoding(content, None) or "UTF-8"
    if name in ("UTF-16", "UTF-32"):
        return name + ("LE" if content.startswith(codecs.BOM_UTF16_LE) else "BE")
    return name


def _read(path: Path, content: bytes) -> list[Node]:
    root = read_document(Overlay(FileSystem(), {path: content}), path, Diagnostics())
    if root is None or root.value is None:
        return []
    return root.value if isinstance(root.value, list) else [root]


def _settled(value: object) -> object:
    """A block scalar that ended the file gains a line end, which no field keeps."""
    if isinstance(value, Mapping):
        return {key: _settled(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_settled(item) for item in value]
    return value.rstrip("\n") if isinstance(value, str) else value


class _Editor:
    def __init__(self, text: str, rows: Rows, ending: str) -> None:
        self._text, self._rows, self._ending = text, rows, ending
        self.added = ""

    def json(self) -> str:
        text = self._text
        start, end = len(text) - len(text.lstrip()), len(text.rstrip())
        if not end:
            return text + self._ended(f"[\n{self._objects('  ', '  ')}\n]\n")
        if text[start] == "{":
            return self._around_object(start, end)
        last = len(text[: end - 1].rstrip())
        return self._in_brackets(start, None if last == start + 1 else last, end - 1)

    def yaml(self) -> str:
        text = self._text
        starts = [0, *(match.end() for match in re.finditer("\r\n|[\r\n\x85\u2028\u2029]", text))]

        def offset(mark: yaml.Mark) -> int:
            return starts[mark.line] + mark.column if mark.line < len(starts) else len(text)

        # An unquoted `{name}` is text here, and a map to YAML.
        masked = PLACEHOLDER.sub(lambda match: "x" * len(match[0]), text)
        root, depth = [], 0
        for token in yaml.scan(masked, Loader=_LOADER):
            depth += isinstance(token, _OPENING)
            if depth:
                root.append(token)
            elif isinstance(token, yaml.DocumentEndToken):
                return self._as_block(text[: offset(token.start_mark)], 0, text[offset(token.start_mark) :])
            depth -= isinstance(token, _CLOSING)
            if root and not depth:
                break
        if not root:
            return self._as_block(text, 0, "")
        start, end, column = offset(root[0].start_mark), offset(root[-1].start_mark), root[0].start_mark.column
        if isinstance(root[0], yaml.BlockSequenceStartToken):
            return self._as_block(text[:end], column, text[end:])
        if isinstance(root[0], yaml.BlockMappingStartToken):
            # A lone row has to become an item.
            row = re.sub(r"(\r\n|\n|\r(?!\n))(?=[^\r\n])", r"\1  ", text[start:end])
            return self._as_block(f"{text[:start]}- {row}", column, text[end:])
        if isinstance(root[0], yaml.FlowMappingStartToken):
            return self._around_object(start, end + 1)
        if text[start:].strip() == "[]":
            return self._as_block(text[:start], 0, "")
        needs_comma = len(root) > 2 and not isinstance(root[-2], yaml.FlowEntryToken)
        return self._in_brackets(start, offset(root[-2].end_mark) if needs_comma else None, end)

    def _as_block(self, before: str, column: int, after: str) -> str:
        self.added = re.sub(r"(?m)^(?=.)", " " * column, as_yaml([dict(row) for row in self._rows]))
        gap = "\n" if before and not before.endswith(("\n", "\r")) else ""
        if before.strip() and not before.endswith(self._ending * 2):
            gap += "\n"
        return before + self._ended(gap + self.added) + after

    def _around_object(self, start: int, end: int) -> str:
        text = self._text
        rows = self._ended(f",\n{self._objects('', self._indents(start)[0] or '  ')}]")
        return f"{text[:start]}[{text[start:end]}{rows}{text[end:]}"

    def _in_brackets(self, opening: int, comma: int | None, closing: int) -> str:
        text = self._text
        outer, inner = self._indents(opening)
        end = len(text[:closing].rstrip())
        rows = "\n" + self._objects(outer or "  ", inner.removeprefix(outer) or outer or "  ")
        rows += "" if re.search(r"[\r\n]", text[end:closing]) else "\n"
        before = text[:end] if comma is None else f"{text[:comma]},{text[comma:end]}"
        return before + self._ended(rows) + text[end:]

    def _indents(self, start: int) -> list[str]:
        """Of the two lines that follow."""
        return [*re.findall(r"[\r\n]([ \t]*)\S", self._text[start : start + 10_000]), "", ""][:2]

    def _objects(self, margin: str, step: str) -> str:
        text = ",\n".join(json.dumps(row, indent=step, ensure_ascii=False) for row in self._rows)
        # YAML takes these for line ends, or refuses them.
        text = re.sub("[\x7f-\x9f\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text)
        self.added = re.sub(r"(?m)^", margin, text) + "\n"
        return self.added[:-1]

    def _ended(self, text: str) -> str:
        return text.replace("\n", self._ending)
