"""The reader options and column types of JSON files."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sdp_dagster.authoring.add.layouts.column_types import ColumnValues, Number
from sdp_dagster.authoring.add.layouts.same_columns import compare_columns
from sdp_dagster.authoring.add.layouts.samples import FileLayout, Head, Unusable, heads

_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=Number)
_BETWEEN = re.compile(r"[\s,]*")


def json_layout(files: Sequence[Path], given: Mapping[str, str]) -> FileLayout:
    layout, columns, spellings = FileLayout(), dict[str, ColumnValues](), dict[str, str]()
    # A file of each kind. One with a single line suits both.
    spread, lined, is_malformed = None, None, False
    keys: dict[str, set[str]] = {}
    for head in heads(files, given, layout):
        lines = [line for line in re.split(r"[\r\n]+", head.text) if line.strip()]
        if len(lines) > 1 and _is_spread(head, lines):
            spread, values = head.name, _document(head)
        elif len(lines) == 1 and head.is_cut:
            values = _document(head)
        else:
            lined, values = head.name if len(lines) > 1 else lined, _lines(lines)
        malformed = 0
        for value in values:
            malformed += not isinstance(value, dict) or "" in value
            for key, member in value.items() if isinstance(value, dict) else ():
                keys.setdefault(head.name, set()).add(key)
                if (name := spellings.setdefault(key.lower(), key)) != key:
                    layout.options["readerCaseSensitive"] = "false"
                (columns.get(name) or columns.setdefault(name, ColumnValues())).see_json(member)
        if malformed:
            is_malformed = True
            layout.notes.append(f"{head.name} has records that are not JSON objects with named keys ({malformed}).")
    if spread and lined:
        raise Unusable(f"{spread} spreads JSON over lines, and {lined} has a record a line. Give each its own folder.")
    if is_malformed and not columns:
        raise Unusable("It holds no JSON object. To read its lines, add it with --source and --format text.")
    compare_columns(keys, layout)
    if layout.mismatch:
        # JSON leaves out empty fields, so files of one table often differ.
        fix = "To part them, add each with --source and --option pathGlobFilter=NAME."
        layout.notes.append(f"{layout.mismatch} They become one table. {fix}")
        layout.mismatch = ""
    if spread:
        layout.notes.append(f"{spread} spreads JSON over lines, so each file is read whole (`multiLine`).")
    layout.options |= {"multiLine": "true"} if spread else {}
    layout.types = {name: column.type for name, column in columns.items() if name}
    return layout


def _is_spread(head: Head, lines: Sequence[str]) -> bool:
    """A first line that does not parse may also be one bad record among good ones."""
    if _is_record(lines[0]):
        return False
    return not _is_record(lines[1]) or (lines[0].rstrip()[-1] in "[{,:" if head.is_cut else _is_record(head.text))


def _is_record(line: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(_DECODER.decode(line), dict | list)
    return False


def _lines(lines: Sequence[str]) -> Iterator[object]:
    """None stands for a line that does not parse."""
    for line in lines:
        try:
            value = _DECODER.decode(line)
        except (ValueError, RecursionError):
            value = None
        yield from value if isinstance(value, list) else [value]


def _document(head: Head) -> Iterator[object]:
    """Of a list that the sample cuts off, the whole items."""
    text = head.text.strip()
    try:
        if not head.is_cut:
            value = _DECODER.decode(text)
            yield from value if isinstance(value, list) else [value]
        end = 1
        while head.is_cut and text.startswith("[") and (gap := _BETWEEN.match(text, end)):
            value, end = _DECODER.raw_decode(text, gap.end())
            yield value
    except (ValueError, RecursionError) as error:
        if not head.is_cut:
            raise Unusable(f"{head.name} is neither one JSON value nor one a line ({error}). Correct it.") from None
