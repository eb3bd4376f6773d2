"""Files as sources: every data set of a folder, or one path."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sdp_dagster.authoring.add.existing import Existing
from sdp_dagster.authoring.add.layouts.column_types import ddl
from sdp_dagster.authoring.add.layouts.data_set import layout_of
from sdp_dagster.authoring.add.layouts.samples import Unusable
from sdp_dagster.authoring.add.request import AddError, AddRequest
from sdp_dagster.authoring.add.sources.candidates import Candidate, Findings
from sdp_dagster.authoring.add.sources.data_sets import DataSet, Survey, file_format, literal
from sdp_dagster.authoring.add.sources.overlaps import NAME_FILTERS
from sdp_dagster.authoring.add.sources.places import Places, path_stem
from sdp_dagster.authoring.add.writing.side_files import SideFiles
from sdp_dagster.backends.data_files import DataFile, chosen_files
from sdp_dagster.errors import EngineError
from sdp_dagster.project.diagnostics import shown_file, some
from sdp_dagster.project.settings.paths import is_on_databricks
from sdp_runtime.spec import Source, StoragePath
from sdp_runtime.spec.formats import format_of
from sdp_runtime.spec.places import split_pattern

_ODD_NAME = re.compile(r"`[^`]*[ ,;{}()\n\t=][^`]*`")


class Folders:
    """Turns the data sets of a folder into candidates."""

    def __init__(self, request: AddRequest, existing: Existing, findings: Findings) -> None:
        self._request, self._existing, self._findings = request, existing, findings
        self._places = Places(existing)
        project, side_files = existing.project, SideFiles(existing)
        own = [*project.files, existing.file, *side_files.folders, Path(project.warehouse)]
        self._survey = Survey(existing.file_system, findings, [*own, *filter(None, [project.settings_file.path])])

    def add_all(self, given: str) -> None:
        place = self._places.given(given)
        if not self._is_here(place) or not os.path.isdir(place):
            fix = "Point it at a local sample with --map FROM=TO." if is_on_databricks(place) else "Name a folder."
            raise AddError(
                f"{shown_file(place) if os.path.isabs(place) else place} is not a folder on this machine. {fix}"
            )
        self._add(self._narrowed(list(self._survey.all_in(Path(place)))))

    def add_one(self, given: str) -> None:
        place, data_format = self._places.given(given), self._request.known_format
        root, pattern = (place, "") if os.path.exists(place) else split_pattern(self._existing.filled(given), place)
        found: list[DataSet] = []
        before = len(self._findings.skipped)
        if self._is_here(root) and os.path.isfile(root):
            found = list(self._survey.file(Path(root), data_format))
        elif self._is_here(root) and pattern:
            found = self._matching(Path(root), pattern, data_format)
        elif self._is_here(root) and os.listdir(root):
            found = list(self._survey.one(Path(root), path_stem(root), data_format))
        has_several, found = len(found) > 1, self._narrowed(found)
        if has_several and len(found) == 1:
            # An option has chosen the format, so the name need not tell it.
            found = [replace(found[0], name=path_stem(place))]
        if len(found) > 1:
            formats = ", ".join(data_set.format for data_set in found)
            raise AddError(f"{given} has files of several formats: {formats}. Choose one with --format.")
        if found or len(self._findings.skipped) > before:
            self._add(found)
            return
        data_format = data_format or file_format(place)
        if not data_format:
            raise AddError(f"{given} has no files on this machine to tell its format by. Correct it, or pass --format.")
        paths, options = self._places.written(root, pattern), {"cloudFiles.format": data_format}
        source = paths[self._existing.project.env]
        self._findings.notes.append(f"{given} has no files on this machine, so its first run infers the schema.")
        self._findings.candidates.append(
            Candidate("cloudFiles", data_format, source, path_stem(place), paths, options=options)
        )

    def _is_here(self, place: str) -> bool:
        if os.path.isabs(place) and not is_on_databricks(place):
            self._existing.file_system.require(Path(place))
        return os.path.isabs(place) and self._existing.file_system.kind(Path(place)) in ("file", "folder")

    def _matching(self, root: Path, pattern: str, data_format: str | None) -> list[DataSet]:
        source = Source("cloudFiles", StoragePath(pattern, f"{root}/{pattern}"))
        try:
            files = chosen_files(source, "UTC", self._survey.files_under(root))
        except (EngineError, re.error) as error:
            raise AddError(f"{pattern} is not a pattern: {error}") from None
        formats = sorted({data_format or file_format(file.name) for file in files})
        if "" in formats:
            raise AddError(f"{pattern} matches files whose suffix names no format. Narrow it, or pass --format.")
        return [DataSet(path_stem(f"{root}/{pattern}"), name, root, files, pattern) for name in formats]

    def _narrowed(self, data_sets: Sequence[DataSet]) -> list[DataSet]:
        """To the files that the user's options leave."""
        if not self._request.options:
            return list(data_sets)
        has_filter = any(name.lower() in NAME_FILTERS for name in self._request.options)
        narrowed = []
        for data_set in data_sets:
            files = self._chosen(data_set.files)
            # The user's filter replaces the one that keeps other formats out.
            replaces = has_filter and data_set.name_filter
            if not files:
                self._findings.skip(data_set.label, "An --option leaves out all of its files.")
            elif replaces and len(self._chosen(self._survey.files_under(data_set.folder))) > len(files):
                fix = "End --option pathGlobFilter in the suffix of one."
                self._findings.skip(data_set.label, f"The filter takes files of several formats. {fix}")
            else:
                narrowed.append(replace(data_set, files=files, name_filter="" if replaces else data_set.name_filter))
        return narrowed

    def _chosen(self, files: Iterable[DataFile]) -> list[DataFile]:
        options = {name: self._existing.filled(value) for name, value in self._request.options.items()}
        source = Source("cloudFiles", StoragePath("/", "/"), options=options)
        try:
            chosen = chosen_files(source, self._existing.project.settings.timezone, files)
        except (EngineError, re.error, ValueError) as error:
            raise AddError(f"Files cannot be chosen by this --option: {error}") from None
        return sorted(chosen, key=lambda file: file.name)

    def _add(self, data_sets: Sequence[DataSet]) -> None:
        with_avro = any(data_set.format == "avro" for data_set in data_sets)
        for data_set in data_sets:
            # A name that is given may ask for a second table from one source.
            if not self._request.table and (readers := list(self._readers(data_set))):
                self._skip_read(data_set, readers)
                continue
            try:
                self._findings.candidates.append(self._candidate(data_set, with_avro))
            except Unusable as error:
                self._findings.skip(data_set.label, str(error))

    def _candidate(self, data_set: DataSet, with_avro: bool) -> Candidate:
        files = [file for file in data_set.files if file.size]
        layout = layout_of(data_set.format, files, self._request, with_avro)
        if layout.mismatch and not self._request.source:
            raise Unusable(
                f"{layout.mismatch} Add each table with --source and --option pathGlobFilter=NAME, "
                "or all as one with --source alone."
            )
        layout.notes += [f"{layout.mismatch} They become one table."] if layout.mismatch else []
        self._findings.notes += [f"{data_set.label}: {note}" for note in layout.notes]
        options = {"cloudFiles.format": data_set.format, **layout.options}
        options |= {"pathGlobFilter": data_set.name_filter} if data_set.name_filter else {}
        paths = self._places.written(str(data_set.folder), data_set.pattern, literal)
        text = ddl(layout.types) if layout.types else None
        return Candidate(
            "cloudFiles",
            data_set.format,
            paths[self._existing.project.env],
            data_set.name,
            paths,
            options=options,
            ddl=text,
            odd_names=any(_ODD_NAME.fullmatch(name) for name in re.findall(r"`[^`]*`", text or "")),
            is_unread=not self._request.table,
        )

    def _skip_read(self, data_set: DataSet, readers: Sequence[tuple[str, set[str]]]) -> None:
        tables = some(list(dict.fromkeys(name for name, _ in readers)))
        read = {uri for _, uris in readers for uri in uris}
        if unread := [file.name for file in data_set.files if file.uri not in read]:
            self._findings.skip_partly_read(
                data_set.label,
                f"Some of its files are read by {tables}, and no table reads {some(unread)}. "
                "Widen that source's path, add the rest with --source, or read all again with --source and --table.",
            )
        else:
            self._findings.skip_known(data_set.label, tables)

    def _readers(self, data_set: DataSet) -> Iterator[tuple[str, set[str]]]:
        """The tables that read some of these files, each with the URIs of those."""
        project = self._existing.project
        for source, table in self._existing.sources:
            kind = format_of(source)
            if source.path is None or not (kind.lists_files or kind.gives_snapshots):
                continue
            resolved = self._places.local(
                project.side_paths.resolve(source.path.written, Path(source.origin.file).parent).resolved
            )
            root = split_pattern(source.path.written, resolved)[0]
            if not (data_set.folder.is_relative_to(root) or Path(root).is_relative_to(data_set.folder)):
                continue
            # A snapshot's path may be only the start of its files' names.
            start = root if kind.gives_snapshots and not os.path.isdir(root) else f"{root}/"
            files = [
                replace(file, name=path[len(start) :] if start != root and path != root else os.path.basename(path))
                for file in data_set.files
                if ((path := file.uri.removeprefix("file:")) + "/").startswith(start)
            ]
            local = replace(source, path=StoragePath(source.path.written, resolved))
            if chosen := chosen_files(local, project.settings.timezone, files):
                yield table.name, {file.uri for file in chosen}
