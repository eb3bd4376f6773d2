"""The reader options and column types of CSV files."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from sdp_dagster.authoring.add.layouts.column_types import ColumnValues
from sdp_dagster.authoring.add.layouts.csv.header import Start, start_of
from sdp_dagster.authoring.add.layouts.csv.quoting import refuse_stray_quote, syntax_of, with_escape
from sdp_dagster.authoring.add.layouts.same_columns import compare_columns
from sdp_dagster.authoring.add.layouts.samples import FileLayout, Head, Unusable, heads
from sdp_dagster.backends.csv_layout.syntax import Syntax, column_names


def csv_layout(files: Sequence[Path], given: Mapping[str, str]) -> FileLayout:
    layout = FileLayout()
    samples = [head for head in heads(files, given, layout) if head.text.strip()]
    if not samples:
        return layout
    try:
        syntaxes = [syntax_of(head, given) for head in samples]
        _require_one("sep", [syntax.sep for syntax in syntaxes], samples)
        syntax = syntaxes[0] if "escape" in given else with_escape(syntaxes[0], samples, layout)
        starts = [start_of(head, syntax, given) for head in samples]
        for head, start in () if "multiline" in given else zip(samples, starts, strict=True):
            refuse_stray_quote(head, syntax, start.skip)
        _require_one("skipRows", [start.skip for start in starts], samples)
        _require_one("header", [start.header for start in starts], samples)
        start = starts[0]
        layout.options |= {"header": str(start.header).lower()}
        layout.options |= {"sep": syntax.sep} if syntax.sep != "," else {}
        layout.options |= {"skipRows": str(start.skip)} if start.skip else {}
        layout.options |= {"escape": syntax.escape} if syntax.escape not in ("", "\\") else {}
        _read_columns(samples, syntax, start, given, layout)
    except (csv.Error, ValueError) as error:
        raise Unusable(f"It does not parse as CSV ({error}). Check its quotes, and any --option.") from None
    if start.skip and "skiprows" not in given:
        title = syntax.shown(next(syntax.rows(samples[0].text)))
        layout.notes.append(f"{title} is taken for a title, and passed over (`skipRows: {start.skip}`).")
    layout.notes += _header_doubt(starts, syntax)
    return layout


def _require_one(option: str, values: Sequence[object], samples: Sequence[Head]) -> None:
    if other := next((head for head, value in zip(samples, values, strict=True) if value != values[0]), None):
        raise Unusable(
            f"{samples[0].name} and {other.name} need different values of the option `{option}`. "
            f"Give each kind its own folder, or pass --option {option}=VALUE."
        )


def _header_doubt(starts: Sequence[Start], syntax: Syntax) -> list[str]:
    if any(start.is_sure for start in starts):
        return []
    row = syntax.shown(starts[0].first)
    if starts[0].header:
        return [f"The header is a guess: {row}. If that is a record, pass --option header=false."]
    return [
        f"The first row is taken for a record: {row}. Name the columns in the DDL file, "
        "or if that is the header, pass --option header=true."
    ]


def _read_columns(
    samples: Sequence[Head], syntax: Syntax, start: Start, given: Mapping[str, str], layout: FileLayout
) -> None:
    by_file: dict[str, list[str]] = {}
    # Why each file is to be read whole.
    line_breaks, maybe_later = "", ""
    opening = re.compile(f"(?:^|{re.escape(syntax.sep)}){re.escape(syntax.quote)}", re.MULTILINE)
    columns: dict[str, ColumnValues] = {}
    spellings: dict[str, str] = {}
    for head in samples:
        rows = list(syntax.rows(head.text, start.skip))
        if not rows:
            continue
        names = by_file[head.name] = column_names(rows[0] if start.header else [""] * len(rows[0]))
        if spellings and not any(name.lower() in spellings for name in names):
            raise Unusable(
                f"{head.name} shares no column with {samples[0].name}. Add each table with --source and "
                "--option pathGlobFilter=NAME, or if they have no header, pass --option header=false."
            )
        if any(spellings.setdefault(name.lower(), name) != name for name in names):
            layout.options["readerCaseSensitive"] = "false"
        own = [columns.setdefault(spellings.setdefault(name.lower(), name), ColumnValues()) for name in names]
        records = rows[start.header : -1 if head.is_cut else None]
        for column, values in zip(
            own, zip(*(row for row in records if len(row) == len(own)), strict=True), strict=False
        ):
            for value in set(values) - {given.get("nullvalue")}:
                column.see_text(value)
        if ragged := sum(len(row) != len(own) for row in records):
            layout.notes.append(
                f"{head.name} has rows with too few or too many values ({ragged}), which are malformed."
            )
        if any("\n" in value for row in rows for value in row):
            line_breaks = line_breaks or f"{head.name} has line breaks in quoted values"
        elif head.is_cut and syntax.quote and opening.search(head.text):
            maybe_later = maybe_later or f"{head.name} has quoted values, which may have line breaks beyond the sample"
    if (cause := line_breaks or maybe_later) and "multiline" not in given:
        layout.options["multiLine"] = "true"
        layout.notes.append(f"{cause}, so `multiLine` is set. If each line is a row, pass --option multiLine=false.")
    compare_columns(by_file, layout)
    for name, column in columns.items():
        # Where commas are decimal marks, 1.234 is more than a thousand.
        in_doubt = syntax.sep == ";" and column.scales - {0} == {3}
        layout.types[name] = "STRING" if in_doubt else column.type
