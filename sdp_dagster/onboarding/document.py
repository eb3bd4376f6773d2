"""JSON and YAML as one tree whose nodes know their line.

Every scalar stays the text that was written, so `0070` keeps its zeros and `no` is a word.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import yaml

from sdp_dagster.onboarding.diagnostics import Code, Diagnostics, quoted
from sdp_dagster.onboarding.placeholders import PLACEHOLDER
from sdp_dagster.onboarding.text import read_text
from sdp_dagster.onboarding.views import MAX_BYTES, View
from sdp_runtime.spec import Location

MAX_DEPTH = 100
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}"]++')
_FENCE = "Remove the Markdown code fence."
_HIDDEN = re.compile("\ue000([\\w.]+)\ue001")


@dataclass(frozen=True, slots=True)
class Node:
    value: "str | list[Node] | dict[str, Node] | None"
    # For a member of a map, the line of its key.
    at: Location

    def plain(self) -> object:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value


class _Event(NamedTuple):
    kind: Literal["scalar", "map", "list", "end", "alias"]
    line: int
    text: str | None = None
    anchor: str | None = None


class _Refused(Exception):
    def __init__(self, code: Code, line: int, message: str, fix: str) -> None:
        self.code, self.line, self.message, self.fix = code, line, message, fix


@dataclass
class _Open:
    """A map or list whose end has not come yet."""

    event: _Event
    size_before: int
    items: list[Node] = field(default_factory=list)
    height: int = 0


def read_document(view: View, path: Path, diagnostics: Diagnostics, named_at: Location | None = None) -> Node | None:
    text = read_text(view, path, diagnostics, named_at)
    if text is None:
        return None
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    looks_like_json = path.suffix.lower() == ".json" or text.lstrip().startswith(("[", "{"))
    is_json = looks_like_json and not suffixes & {".yml", ".yaml"} and bool(text.strip())
    try:
        return _tree(_json_events(text) if is_json else _yaml_events(text), str(path), diagnostics)
    except _Refused as refused:
        diagnostics.error(refused.code, Location(str(path), refused.line), refused.message, refused.fix)
        return None


def _json_events(text: str) -> Iterator[_Event]:
    try:
        json.loads(text, parse_int=str, strict=False)
    except json.JSONDecodeError as error:
        fix = _json_fix(text[: error.pos].rstrip(), text[error.pos : error.pos + 2])
        raise _Refused("syntax", error.lineno, f"Not valid JSON: {error.msg}, column {error.colno}.", fix) from None
    except RecursionError:
        raise _too_deep(1) from None
    line = 1
    for match in _JSON_TOKEN.finditer(text):
        token = match[0]
        if token in "[{":
            yield _Event("list" if token == "[" else "map", line)
        elif token in "]}":
            yield _Event("end", line)
        elif token[0] == '"':
            value = json.loads(token, strict=False) if "\\" in token else token[1:-1]
            yield _Event("scalar", line, value.encode(errors="replace").decode())
        elif token != "\n":
            yield _Event("scalar", line, None if token == "null" else token)
        line += token.count("\n")


def _json_fix(before: str, here: str) -> str:
    if before.endswith(",") and here[:1] in ("]", "}"):
        return "Remove the comma before the closing bracket."
    if here in ("//", "/*") or here.startswith("#"):
        return "JSON has no comments. Remove it, or write the file as YAML."
    if here[:1] in ("'", "\u201c", "\u201d"):
        return 'Write strings in straight double quotes (").'
    if before.endswith("0") and here[:1].isdigit():
        return "Put a number with leading zeros in quotes."
    if here == "``":
        return _FENCE
    if here.startswith("\\"):
        return "Write a backslash as \\\\."
    return "Check the commas, quotes and brackets up to here." if here else "The file ends early. Complete it."


def _yaml_events(text: str) -> Iterator[_Event]:
    # SDP-META fills placeholders before it parses, so files leave `{name}` unquoted: a map to YAML.
    hidden = PLACEHOLDER.sub(lambda m: m[0].replace("{", "\ue000").replace("}", "\ue001"), text)
    roots = depth = 0
    try:
        for event in yaml.parse(hidden, _LOADER):
            line = event.start_mark.line + 1 if event.start_mark else 1
            tag = getattr(event, "tag", None)
            if tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|null|map|seq)|!", tag):
                raise _Refused("syntax", line, f"The YAML tag {tag} is not supported.", "Write the value out.")
            value = None
            if isinstance(event, yaml.ScalarEvent):
                is_null = not event.style and event.value in ("", "~", "null", "Null", "NULL")
                value = None if is_null else _HIDDEN.sub(r"{\1}", event.value)
            if depth == 0 and isinstance(event, yaml.NodeEvent):
                if isinstance(event, yaml.ScalarEvent) and value is None:
                    continue  # An empty document, as after a closing `---`.
                if (roots := roots + 1) > 1:
                    raise _Refused("syntax", line, "The file holds several YAML documents.", "Remove the `---`.")
            if isinstance(event, yaml.ScalarEvent):
                yield _Event("scalar", line, value, event.anchor)
            elif isinstance(event, yaml.AliasEvent):
                yield _Event("alias", line, event.anchor)
            elif isinstance(event, yaml.CollectionStartEvent):
                depth += 1
                yield _Event("map" if isinstance(event, yaml.MappingStartEvent) else "list", line, None, event.anchor)
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
                yield _Event("end", line)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if "nesting depth" in (error.problem or ""):
            raise _too_deep(line) from None
        fix = _yaml_fix(text.split("\n")[max(line - 2, 0) : line])
        raise _Refused("syntax", line, f"Not valid YAML: {error.problem}.", fix) from None
    except yaml.YAMLError:
        bad = re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, bad.start()) + 1 if bad else 1
        raise _Refused("syntax", line, "Not valid YAML: it has a control character.", "Remove it.") from None


def _yaml_fix(lines: list[str]) -> str:
    """Takes the line of the problem, after the one before it."""
    last = "".join(lines[-1:])
    if re.match(r" *\t", last):
        return "Indent with spaces, not tabs."
    if last.startswith("```"):
        return _FENCE
    if any("\u00a0" in line for line in lines):
        return "Replace the non-breaking space here or on the line above with a plain one."
    return "Check the indentation, and quote values with `: ` or `*`."


def _tree(events: Iterator[_Event], file: str, diagnostics: Diagnostics) -> Node:
    """Built without recursion, and counting what aliases stand for, so that limits come first."""
    stack = [_Open(_Event("list", 1), 0)]
    anchors: dict[str | None, tuple[Node, int, int]] = {}
    size = 0
    for event in events:
        before, height = size, 0
        if event.kind in ("map", "list"):
            stack.append(_Open(event, size))
            if len(stack) > MAX_DEPTH + 1:
                raise _too_deep(event.line)
            continue
        if event.kind == "end":
            done = stack.pop()
            event, before, height = done.event, done.size_before, done.height + 1
            value = _members(done.items, diagnostics) if event.kind == "map" else done.items
            node, size = Node(value, Location(file, event.line)), size + 2
        elif event.kind == "alias":
            if event.text not in anchors:
                message = f"The alias *{event.text} names no earlier anchor."
                raise _Refused("syntax", event.line, message, "Define it first, or quote the value.")
            node, expanded, height = anchors[event.text]
            node, size = Node(node.value, Location(file, event.line)), size + expanded
        else:
            node, size = Node(event.text, Location(file, event.line)), size + len(event.text or "") + 1
        if size > MAX_BYTES:
            raise _Refused("limit", event.line, "YAML aliases expand the file past 64 MiB.", "Use fewer of them.")
        if len(stack) + height > MAX_DEPTH + 1:
            raise _too_deep(event.line)
        if event.anchor:
            anchors[event.anchor] = (node, size - before, height)
        stack[-1].items.append(node)
        stack[-1].height = max(stack[-1].height, height)
    return stack[0].items[0] if stack[0].items else Node(None, Location(file, 1))


def _members(items: list[Node], diagnostics: Diagnostics) -> dict[str, Node]:
    members: dict[str, Node] = {}
    inherited: dict[str, Node] = {}
    for key, node in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key.value, str):
            raise _Refused(
                "syntax", key.at.line, "A key must be text.", "Put the key, or a value with braces, in quotes."
            )
        name = key.value.strip()
        if name == "<<":
            for parent in node.value if isinstance(node.value, list) else [node]:
                if not isinstance(parent.value, dict):
                    raise _Refused("syntax", key.at.line, "`<<` merges only maps.", "Point it at a map.")
                inherited = parent.value | inherited
        elif name in members:
            diagnostics.error(
                "duplicate-key",
                key.at,
                f"The key {quoted(name)} is also on line {members[name].at.line}, and one would be lost.",
                "Remove or rename one of them.",
            )
        else:
            members[name] = Node(node.value, key.at)
    return inherited | members


def _too_deep(line: int) -> _Refused:
    return _Refused("limit", line, f"The file nests more than {MAX_DEPTH} levels deep.", "Flatten it.")
