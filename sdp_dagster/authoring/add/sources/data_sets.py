"""Which files of a folder make up a table."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sdp_dagster.authoring.add.file_systems import Confined
from sdp_dagster.authoring.add.layouts.samples import COMPRESSED
from sdp_dagster.authoring.add.sources.candidates import Findings
from sdp_dagster.backends.data_files import DataFile, is_hidden
from sdp_dagster.project.diagnostics import shown_file

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".psv"), "csv"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **{f".{name}": name for name in ("parquet", "avro", "orc", "xml")},
}
# What tells one delivery from the next: a closing date or number, or the name that Spark gives its parts.
_STAMP = re.compile(r"[0-9][0-9_.:TZ -]*\Z|(?<=\Apart-)[0-9].*")
_PART_OF_A_TABLE = re.compile(r".+=.*|[0-9][0-9_.:TZ -]*", re.DOTALL)
_LANDING_NAMES = ("data", "files", "landing", "raw", "in", "inbox", "input", "exports", "samples")
_UNKNOWN = "The suffix names no format that is inferred. To read such files, pass --source and --format."


@dataclass(frozen=True)
class DataSet:
    """The files that make up one table."""

    name: str
    format: str
    folder: Path
    # Their names start at the folder.
    files: Sequence[DataFile]
    # Chooses among the files that lie in the folder itself.
    pattern: str = ""
    # Chooses by name, at any depth.
    name_filter: str = ""

    @property
    def label(self) -> str:
        return shown_file(self.folder / (self.pattern or self.name_filter))


class Survey:
    """Walks through a folder and sorts its files into data sets."""

    def __init__(self, file_system: Confined, findings: Findings, own: Sequence[Path]) -> None:
        """`own` are the project's files and folders, which are no data."""
        self._file_system, self._findings, self._own = file_system, findings, own

    def all_in(self, folder: Path, names: tuple[str, ...] = ()) -> Iterator[DataSet]:
        """`names` are those of the folders between the one that was given and this one."""
        entries = list(self._entries(folder))
        folders = [entry for entry in entries if entry.is_dir()]
        files = [_data_file(entry, folder) for entry in entries if not entry.is_dir()]
        name = "_".join(names) or folder.name
        is_split = any(_PART_OF_A_TABLE.fullmatch(inner.name) for inner in folders)
        if names:
            is_table = is_split or not any(any(inner.iterdir()) for inner in folders)
        else:
            is_split = bool(folders) and all(_PART_OF_A_TABLE.fullmatch(inner.name) for inner in folders)
            series = {_series(file.name)[0] for file in files if file_format(file.name)}
            is_table = is_split or (not folders and len(series) == 1 and not _is_named_for_itself(files, folder))
        # A flow on a folder reads all below it, which must not be the project itself.
        is_table &= not any(path.is_relative_to(folder) for path in self._own)
        if is_table or (folder / "_delta_log").exists():
            yield from self.one(folder, name)
            return
        if names and any(file_format(file.name) for file in files):
            self._findings.notes.append(
                f"{shown_file(folder)} has files beside folders, which are taken for different tables. "
                "For one table, add it with --source."
            )
        yield from self._loose(folder, files, names)
        for inner in folders:
            yield from self.all_in(inner, (*names, inner.name))

    def one(self, folder: Path, name: str, data_format: str | None = None) -> Iterator[DataSet]:
        """All that lies under a folder, as a data set for each format."""
        files = list(self.files_under(folder))
        if log := next((path for path in _folders_of(folder, files) if (path / "_delta_log").exists()), None):
            fix = "Add it by its name, with --source and --format delta."
            self._findings.skip(shown_file(log), f"It is a Delta table, whose files hold removed rows too. {fix}")
            return
        if not files:
            self._findings.skip(shown_file(folder), "It has no files.")
            return
        by_format = defaultdict(list)
        for file in files:
            by_format[file_format(file.name)].append(file)
        if data_format:
            # Files named for the format leave out the others. Without any, the user knows better than the names.
            chosen = by_format.get(data_format, files)
            others = [file for file in files if file_format(file.name) != data_format] if chosen is not files else []
            self._skip_files(folder, others, f"The suffix is not that of {data_format}.")
            yield DataSet(name, data_format, folder, chosen, name_filter=_filter(chosen) if others else "")
            return
        is_mixed = len(by_format) > 1
        self._skip_files(folder, by_format.pop("", []), _UNKNOWN)
        for found, own in sorted(by_format.items()):
            own_name = f"{name}_{found}" if len(by_format) > 1 else name
            yield DataSet(own_name, found, folder, own, name_filter=_filter(own) if is_mixed else "")

    def file(self, path: Path, data_format: str | None) -> Iterator[DataSet]:
        files = [_data_file(path, path.parent)]
        if found := data_format or file_format(path.name):
            yield DataSet(_split(path.name)[0], found, path.parent, files, literal(path.name))
        else:
            self._skip_files(path.parent, files, _UNKNOWN)

    def files_under(self, root: Path) -> Iterator[DataFile]:
        pending = [root]
        for folder in pending:
            for entry in self._entries(folder):
                if entry.is_dir():
                    pending.append(entry)
                else:
                    yield _data_file(entry, root)

    def _loose(self, folder: Path, files: Sequence[DataFile], names: tuple[str, ...]) -> Iterator[DataSet]:
        """Files beside others, where only their names tell the tables apart."""
        series = defaultdict(list)
        for file in files:
            series[_series(file.name) if file_format(file.name) else None].append(file)
        self._skip_files(folder, series.pop(None, []), _UNKNOWN)
        for (start, suffix), own in ((key, own) for key, own in series.items() if key):
            stem = start.strip("_-. ") or folder.name
            name = "_".join(names if names and stem == folder.name else (*names, stem))
            bare = [file for file in own if file.name == start + suffix]
            # Only a digit may follow the start, or `order` would take in a later `order_items`.
            ending = f"{{{suffix},[0-9]*{suffix}}}" if bare else f"[0-9]*{suffix}"
            data_set = DataSet(name, file_format(own[0].name), folder, own, literal(start) + ending)
            taken = re.compile(f"{re.escape(start)}[0-9].*{re.escape(suffix)}", re.DOTALL)
            if bare == own or any(taken.fullmatch(file.name) and _series(file.name)[0] != start for file in files):
                yield from (replace(data_set, files=[file], pattern=_only(file.name)) for file in own)
            else:
                yield data_set

    def _entries(self, folder: Path) -> Iterator[Path]:
        for entry in sorted(folder.iterdir()):
            if is_hidden(entry.name):
                if (
                    not entry.name.startswith(".")
                    and (entry.is_dir() or file_format(entry.name))
                    and entry.name != "_delta_log"
                ):
                    self._findings.skip(shown_file(entry), "Spark passes over such a name. Rename it.")
            elif not self._file_system.allows(entry):
                self._findings.skip(shown_file(entry), f"It leads out of {self._file_system.start}.")
            elif entry in self._own:
                self._findings.skip(shown_file(entry), "It is part of the project, not data.")
            elif entry.is_symlink() and any(os.path.realpath(entry) == os.path.realpath(p) for p in entry.parents):
                self._findings.skip(shown_file(entry), "It is a link to a folder above it.")
            elif entry.is_dir() or entry.is_file():
                yield entry
            else:
                self._findings.skip(shown_file(entry), "It is neither a file nor a folder.")

    def _skip_files(self, folder: Path, files: Sequence[DataFile], reason: str) -> None:
        for file in files:
            self._findings.skip(shown_file(folder / file.name), reason)


def file_format(name: str) -> str:
    return _FORMATS.get(os.path.splitext(_split(name)[1].lower())[0], "")


def literal(text: str) -> str:
    """As a pattern that matches only itself."""
    return re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", text) if re.search(r"[*?\[{]", text) else text


def _only(name: str) -> str:
    """A pattern all the same, since Auto Loader takes no single file."""
    return f"{literal(name[:-1])}[{name[-1]}]"


def _split(name: str) -> tuple[str, str]:
    """The stem, and the suffix with that of any compression."""
    stem, suffix = os.path.splitext(name.rpartition("/")[2])
    if suffix.lower() in COMPRESSED:
        stem, inner = os.path.splitext(stem)
        suffix = inner + suffix
    return stem, suffix


def _series(name: str) -> tuple[str, str]:
    stem, suffix = _split(name)
    return _STAMP.sub("", stem), suffix


def _is_named_for_itself(files: Sequence[DataFile], folder: Path) -> bool:
    """`landing/orders.csv` is the table orders, and so are `orders/export.csv` and `orders/part-0.csv`."""
    start = next(_series(file.name)[0] for file in files if file_format(file.name)).strip("_-. ").lower()
    return folder.name.lower() in _LANDING_NAMES and start not in ("", "part", *_LANDING_NAMES)


def _filter(files: Sequence[DataFile]) -> str:
    suffixes = sorted({_split(file.name)[1][1:] for file in files})
    return f"*.{suffixes[0]}" if len(suffixes) == 1 else f"*.{{{','.join(suffixes)}}}"


def _folders_of(root: Path, files: Sequence[DataFile]) -> list[Path]:
    inner = {Path(file.name).parent for file in files}
    return sorted({root, *(root / folder for path in inner for folder in (path, *path.parents))})


def _data_file(path: Path, root: Path) -> DataFile:
    status = path.stat()
    return DataFile(path.relative_to(root).as_posix(), f"file:{path}", status.st_size, status.st_mtime_ns // 1_000_000)
