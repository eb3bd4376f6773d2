"""Files as sources: every data set of a folder, or one path."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sdp_dagster.authoring.add.candidates import Candidate, Findings
from sdp_dagster.authoring.add.column_types import ddl
from sdp_dagster.authoring.add.data_sets import DataSet, Survey, format_of, literal
from sdp_dagster.authoring.add.existing import Existing
from sdp_dagster.authoring.add.layouts import layout_of
from sdp_dagster.authoring.add.places import Places, path_stem
from sdp_dagster.authoring.add.request import AddError, AddRequest
from sdp_dagster.authoring.add.samples import Unusable
from sdp_dagster.authoring.add.side_files import SideFiles
from sdp_dagster.onboarding.diagnostics import shown_file
from sdp_dagster.onboarding.paths import is_on_databricks
from sdp_runtime.engine.errors import EngineError
from sdp_runtime.engine.files.listing import chosen_files
from sdp_runtime.spec import Source, StoragePath
from sdp_runtime.spec.places import split_pattern

_ODD_NAME = re.compile(r"`[^`]*[ ,;{}()\n\t=][^`]*`")


class Folders:
    def __init__(self, request: AddRequest, existing: Existing, findings: Findings) -> None:
        self._request, self._existing, self._findings = request, existing, findings
        self._places = Places(existing)
        project, side_files = existing.project, SideFiles(existing)
        own = [*project.files, existing.file, side_files.schemas, side_files.transformations, Path(project.warehouse)]
        self._survey = Survey(existing.view, findings, [*own, *filter(None, [project.settings_file.path])])

    def add_all(self, given: str) -> None:
        place = self._places.given(given)
        if not self._is_here(place) or not os.path.isdir(place):
            fix = "Point it at a local sample with --map FROM=TO." if is_on_databricks(place) else "Name a folder."
            raise AddError(
                f"{shown_file(place) if os.path.isabs(place) else place} is not a folder on this machine. {fix}"
            )
        self._add(list(self._survey.all_in(Path(place))))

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
        if len(found) > 1:
            formats = ", ".join(data_set.format for data_set in found)
            raise AddError(f"{given} has files of several formats: {formats}. Choose one with --format.")
        if found or len(self._findings.skipped) > before:
            self._add(found)
            return
        data_format = data_format or format_of(place)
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
            self._existing.view.require(Path(place))
        return os.path.isabs(place) and self._existing.view.kind(Path(place)) in ("file", "folder")

    def _matching(self, root: Path, pattern: str, data_format: str | None) -> list[DataSet]:
        source = Source("cloudFiles", StoragePath(pattern, f"{root}/{pattern}"))
        try:
            files = chosen_files(source, "UTC", self._survey.files_under(root))
        except (EngineError, re.error) as error:
            raise AddError(f"{pattern} is not a pattern: {error}") from None
        formats = sorted({data_format or format_of(file.name) for file in files})
        if "" in formats:
            raise AddError(f"{pattern} matches files whose suffix names no format. Narrow it, or pass --format.")
        return [DataSet(path_stem(f"{root}/{pattern}"), name, root, files, pattern) for name in formats]

    def _add(self, data_sets: Sequence[DataSet]) -> None:
        with_avro = any(data_set.format == "avro" for data_set in data_sets)
        for data_set in data_sets:
            # A name that is given may ask for a second table from one source.
            if not self._request.table and (reader := self._reader(data_set)):
                self._findings.skip_known(data_set.label, reader)
                continue
            try:
                self._findings.candidates.append(self._candidate(data_set, with_avro))
            except Unusable as error:
                self._findings.skip(data_set.label, str(error))

    def _candidate(self, data_set: DataSet, with_avro: bool) -> Candidate:
        files = [file for file in data_set.files if file.size]
        layout = layout_of(data_set.format, files, self._request, with_avro)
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
        )

    def _reader(self, data_set: DataSet) -> str | None:
        """A table that reads some of these files, whose rows would then be in the project twice."""
        project = self._existing.project
        for source, table in self._existing.sources:
            if source.path is None or source.format not in ("cloudFiles", "snapshot"):
                continue
            resolved = self._places.local(
                project.side_paths.resolve(source.path.written, Path(source.origin.file).parent).resolved
            )
            root = split_pattern(source.path.written, resolved)[0]
            if not (data_set.folder.is_relative_to(root) or Path(root).is_relative_to(data_set.folder)):
                continue
            # A snapshot's path may be only the start of its files' names.
            start = root if source.format == "snapshot" and not os.path.isdir(root) else f"{root}/"
            files = [
                replace(file, name=path[len(start) :] if start != root and path != root else os.path.basename(path))
                for file in data_set.files
                if ((path := file.uri.removeprefix("file:")) + "/").startswith(start)
            ]
            local = replace(source, path=StoragePath(source.path.written, resolved))
            if chosen := chosen_files(local, project.settings.timezone, files):
                is_whole = len(chosen) == len(data_set.files)
                return (
                    table.name if is_whole else f"{table.name}, in part ({len(chosen)} of {len(data_set.files)} files)"
                )
        return None
