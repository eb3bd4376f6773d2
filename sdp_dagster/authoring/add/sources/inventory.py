"""An inventory: a CSV file with a line for each flow, under SDP-META's column names."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sdp_dagster.authoring.add.existing import Existing
from sdp_dagster.authoring.add.layouts.samples import Unusable, decoded
from sdp_dagster.authoring.add.request import AddError, AddRequest
from sdp_dagster.authoring.add.sources.candidates import Candidate, Findings
from sdp_dagster.authoring.add.sources.catalog import delta_table
from sdp_dagster.authoring.add.sources.places import path_stem
from sdp_dagster.authoring.add.sources.topics import event_hub, topic
from sdp_dagster.project.diagnostics import Diagnostics, ProjectError, closest, quoted, shown_file
from sdp_dagster.project.limits import MAX_BYTES
from sdp_dagster.project.settings.paths import anchored
from sdp_runtime.spec import Location

# Each column, with its other names.
_COLUMNS = {
    "source_format": (),
    "source_path": (),
    "source_database": ("src_db",),
    "source_table": ("src_table",),
    "source_schema_path": (),
    "kafka_bootstrap_servers": ("bootstrap_servers",),
    "kafka_topic": ("subscribe", "topic"),
    "starting_offsets": (),
    "snapshot_format": (),
    "cloudfiles_format": ("format",),
    "bronze_table": (),
    "silver_table": (),
    "data_flow_id": ("id",),
    "data_flow_group": ("group",),
    "source_system": (),
    "comment": (),
    "keys": (),
    "eventhub.accessKeyName": (),
    "eventhub.secretsScopeName": (),
}
_KINDS = {kind.lower(): kind for kind in ("cloudFiles", "delta", "kafka", "eventhub", "snapshot")}
_Line = tuple[int, list[str]]


def from_inventory(given: Path, request: AddRequest, existing: Existing, findings: Findings) -> None:
    """Raises ProjectError with all its bad lines."""
    path = Path(anchored(str(given), existing.file_system.start))
    inventory = _Inventory(path, request, existing, findings)
    for number, cells in inventory.lines():
        try:
            findings.candidates.append(inventory.candidate(cells, Location(str(path), number)))
        except AddError as error:
            cause, _, fix = str(error).partition(". ")
            inventory.diagnostics.error("bad-value", Location(str(path), number), f"{cause}.", fix)
    if len(inventory.diagnostics):
        raise ProjectError(inventory.diagnostics.in_order())


class _Inventory:
    def __init__(self, path: Path, request: AddRequest, existing: Existing, findings: Findings) -> None:
        self._path, self._request, self._existing, self._notes = path, request, existing, findings.notes
        self._name = shown_file(path)
        self.diagnostics = Diagnostics()
        self._known = {_letters(alias): name for name, aliases in _COLUMNS.items() for alias in (name, *aliases)}
        self._known |= {_letters(key): key for key in (f"source_path_{env}" for env in existing.environments)}
        self._known.setdefault("sourcepathdev", "source_path")

    def lines(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each line's number, and its cells that have a value."""
        (number, header), *lines = self._table()
        columns = [self._known.get(_letters(title)) for title in header]
        for i, (title, column) in enumerate(zip(header, columns, strict=True)):
            if column and column in columns[:i]:
                raise AddError(f"{self._name}:{number}: Two columns stand for {column}. Remove one.")
            if not column and (title or any(any(cells[i : i + 1]) for _, cells in lines)):
                near = closest(title, _COLUMNS)
                label, hint = quoted(title) if title else i + 1, f" Did you mean {near}?" if near else ""
                self._notes.append(f"{self._name}: The column {label} is not known, and is not used.{hint}")
        for number, cells in lines:
            if any(cells[len(header) :]):
                message = f"The line has {len(cells)} values, and the header has {len(header)}."
                fix = "Put a value that holds the separator in double quotes."
                self.diagnostics.error("bad-value", Location(str(self._path), number), message, fix)
            elif cells != header:
                yield number, {column: cell for column, cell in zip(columns, cells, strict=False) if column and cell}

    def candidate(self, cells: dict[str, str], at: Location) -> Candidate:
        kind = _KINDS.get((written := cells.pop("source_format", "cloudFiles")).lower())
        if kind is None:
            raise AddError(f"source_format cannot be {quoted(written)}. Write one of: {', '.join(_KINDS.values())}.")
        if kind in ("kafka", "eventhub"):
            source = self._stream(kind, cells)
        else:
            source = (
                self._snapshot(cells)
                if kind == "snapshot"
                else _table(cells)
                if kind == "delta"
                else self._files(cells)
            )
        if source.source_format != "delta" and (ddl := cells.pop("source_schema_path", None)):
            # With a DDL file, a header would be read as a row.
            has_header = source.data_format == "csv"
            options = {**source.options, **({"header": "true"} if has_header else {})}
            source = replace(source, details={**source.details, "source_schema_path": ddl}, options=options)
        id = cells.pop("data_flow_id", "auto")
        if re.fullmatch(r"\d+([.,]\d+)?E\+\d+|\d{1,3}([,. \u00a0']\d{3})+", id):
            raise AddError(f"The id {quoted(id)} looks reformatted by a spreadsheet. Format that column as text.")
        source = replace(
            source,
            # A spreadsheet may give a whole number decimal places.
            id=None if id.lower() == "auto" else re.sub(r"\A(\d+)[.,]0{1,2}\Z", r"\1", id),
            group=cells.pop("data_flow_group", None),
            bronze_table=cells.pop("bronze_table", None),
            silver_table=None if self._request.bronze_only else cells.pop("silver_table", None),
            system=cells.pop("source_system", None),
            comment=cells.pop("comment", None),
            origin=at,
        )
        self._notes += [f"{self._name}: {column} has no effect on its {kind} lines." for column in cells]
        return source

    def _files(self, cells: dict[str, str]) -> Candidate:
        paths = self._paths(cells)
        path, data_format = paths[self._existing.project.env], cells.pop("cloudfiles_format", "json")
        data_format = "binaryFile" if data_format.lower() == "binaryfile" else data_format.lower()
        return Candidate(
            "cloudFiles", data_format, path, path_stem(path), paths, options={"cloudFiles.format": data_format}
        )

    def _snapshot(self, cells: dict[str, str]) -> Candidate:
        data_format = cells.pop("snapshot_format", "delta").lower()
        if data_format == "delta":
            source = _table(cells)
        else:
            path = (paths := self._paths(cells))[self._existing.project.env]
            source = Candidate("snapshot", data_format, path, path_stem(path), paths)
        keys = re.split(r"\s*[,;]\s*", _required(cells, "keys"))
        details = {"snapshot_format": data_format, **source.details}
        return replace(source, source_format="snapshot", details=details, snapshot={"keys": keys, "scd_type": "1"})

    def _stream(self, kind: str, cells: dict[str, str]) -> Candidate:
        name, address = _required(cells, "kafka_topic"), cells.pop("kafka_bootstrap_servers", None)
        if kind == "kafka":
            source = topic(name, address or self._request.brokers, self._existing)
        else:
            source = event_hub(name, address, self._existing)
            own = {column: cells.pop(column) for column in list(cells) if column.startswith("eventhub.")}
            source = replace(source, details={**source.details, **own})
        return replace(source, options={**source.options, "startingOffsets": cells.pop("starting_offsets", "earliest")})

    def _paths(self, cells: dict[str, str]) -> dict[str, str]:
        """As written. An environment without a column of its own gets the first path."""
        own = {env: path for env in self._existing.environments if (path := cells.pop(f"source_path_{env}", None))}
        default = cells.pop("source_path", None) or next(iter(own.values()), None) or _required(cells, "source_path")
        return {env: own.get(env, default) for env in self._existing.environments}

    def _table(self) -> list[_Line]:
        """From the header on. The separator is the one that gives a line the most known columns."""
        self._existing.file_system.require(self._path)
        content = self._existing.file_system.read(self._path) if self._path.is_file() else "there is no such file"
        if isinstance(content, str) or len(content) > MAX_BYTES:
            cause = content if isinstance(content, str) else "it is larger than 64 MiB"
            raise AddError(f"Cannot read {self._name}: {cause}. Name the inventory's CSV file.")
        try:
            text = decoded(content, None, self._name)[0].removesuffix("\x1a")
        except Unusable:
            raise AddError(f"{self._name} is not text. If it is a workbook, save its sheet as CSV.") from None
        texts = io.StringIO(text, newline=None).readlines()
        scores = {
            (separator, i): sum(_letters(title) in self._known for title in line.split(separator))
            for i, line in enumerate(texts[:100])
            for separator in ",;\t|"
            if not line.lstrip('" ').startswith("#")
        }
        if not any(scores.values()):
            raise AddError(f"{self._name} has no header. Start it with column names, such as source_path,bronze_table.")
        separator, start = max(scores, key=lambda key: scores[key])
        if any(re.search(r"\w", line) and not re.match(r'"?(#|sep=)', line) for line in texts[:start]):
            self._notes.append(f"{self._name}: What stands above the header on line {start + 1} is not used.")
        return list(self._parsed(texts, start, separator))

    def _parsed(self, texts: list[str], start: int, separator: str) -> Iterator[_Line]:
        # A comment may have an odd number of quotes.
        lines = ("\n" if line.lstrip().startswith("#") else line for line in texts[start:])
        reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), start + 1
        try:
            for row in reader:
                cells = [cell.strip() for cell in row]
                if any(cells) and not cells[0].startswith("#"):
                    yield number, cells
                number = start + reader.line_num + 1
        except csv.Error as error:
            raise AddError(f"{self._name}:{number}: The line is not CSV ({error}). Check its quotes.") from None


def _table(cells: dict[str, str]) -> Candidate:
    name = _required(cells, "source_table")
    return delta_table(
        name if "." in name and "source_database" not in cells else f"{_required(cells, 'source_database')}.{name}"
    )


def _required(cells: dict[str, str], column: str) -> str:
    if column not in cells:
        raise AddError(f"The line has no {column}. Fill it in, or start the line with # to leave it out.")
    return cells.pop(column)


def _letters(title: str) -> str:
    return re.sub(r"[\W_]", "", title.lower())
