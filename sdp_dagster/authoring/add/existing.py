"""The project before anything is added: its rows as written, and the file that gains the new ones."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

from sdp_dagster.authoring.add.file_systems import Confined, Overlay
from sdp_dagster.authoring.add.request import AddError, AddRequest
from sdp_dagster.project.diagnostics import Diagnostic, Diagnostics, ProjectError, shown_file
from sdp_dagster.project.documents.document import read_document
from sdp_dagster.project.documents.file_systems import FileSystem
from sdp_dagster.project.documents.placeholders import fill
from sdp_dagster.project.project import Overrides, Project
from sdp_dagster.project.registry import read_project
from sdp_dagster.project.settings.paths import anchored
from sdp_runtime.spec import Source, Table

_SUFFIXES = (".yml", ".yaml", ".json")


@dataclass(frozen=True)
class Row:
    """An onboarding row that the project has already, as it is written."""

    file: Path
    fields: dict[str, Any]

    def text(self, key: str) -> str:
        value = self.fields.get(key)
        return value.strip() if isinstance(value, str) else ""

    def texts(self, key: str) -> dict[str, str]:
        """The members of a map that are text."""
        value = self.fields.get(key)
        return {k: v for k, v in value.items() if isinstance(v, str) and v} if isinstance(value, dict) else {}


@dataclass(frozen=True)
class Site:
    """What to read as the project, and the file that PATH names, if it does."""

    path: Path
    folder: Path
    file: Path | None


def locate(request: AddRequest, file_system: Confined) -> Site:
    """Ids and names are unique in a whole project, so one of its files stands for all of it."""
    path = Path(anchored(str(request.path), file_system.start))
    file_system.require(path)
    if file_system.kind(path) is None and (path.suffix.lower() not in _SUFFIXES or path.stem == "sdp"):
        raise AddError(f"{shown_file(path)} does not exist. Name a project, or an onboarding file to create.")
    project = _settings(path, request.overrides, _with_file(file_system, path))
    if file_system.kind(project.folder) != "folder":
        raise AddError(f"The folder {shown_file(project.folder)} does not exist. Create it first.")
    if not project.single_file:
        return Site(path, project.folder, None)
    settings = project.settings_file.path
    if settings and not _lists(settings, request.overrides, file_system, path):
        raise unlisted(path)
    return Site(settings or path, project.folder, path)


def unlisted(file: Path) -> AddError:
    return AddError(f"The project would not read {shown_file(file)}. List it under `onboarding` in sdp.yml.")


class Existing:
    """The project that `add` adds to: its rows, its tables, and the file that gains the new rows."""

    def __init__(self, site: Site, request: AddRequest, file_system: Confined) -> None:
        """Raises ProjectError if the project has errors, other than having no rows yet."""
        self.file_system, self.path, self.overrides = file_system, site.path, request.overrides
        self.notes: list[str] = []
        file = site.file
        if file is None and not (empty := _settings(site.path, self.overrides, file_system)).files:
            file = _first_file(empty)
        seen = _with_file(file_system, file) if file else file_system
        self.registry = read_project(site.path, self.overrides, seen)
        self.project = self.registry.project
        self.rows = [row for path in self.project.files for row in _rows(self.project.file_system, path)]
        self.file = file or self._choose_file(request.group)
        if errors := [d for d in self.registry.diagnostics if d.severity == "error" and not self._may_pass(d)]:
            raise ProjectError(errors)
        file_system.require(self.file)
        if self.project.single_file:
            self._note_neighbours()
        content = (
            seen.read(self.file) if self.file not in self.project.files else self.project.file_system.read(self.file)
        )
        if isinstance(content, str) and file_system.kind(self.file):
            raise AddError(f"Cannot read {shown_file(self.file)}: {content}. Name another file.")
        # None for a file that is to be created.
        self.content = content if file_system.kind(self.file) and isinstance(content, bytes) else None

    @cached_property
    def environments(self) -> list[str]:
        """The chosen one first."""
        keys = {key for row in self.rows for key in row.fields}
        named = {match[1] for key in keys if (match := re.fullmatch(r"bronze_database_(?!quar)(.+)", key))}
        return [self.project.env, *sorted((named | self.project.environments) - {self.project.env})]

    @cached_property
    def sources(self) -> list[tuple[Source, Table]]:
        tables = (table for table in self.registry.tables.values() if not table.quarantine_of)
        # A view that joins a table does not bring that table's rows into the project.
        return [(source, table) for table in tables for source in table.sources if source.path or not table.is_view]

    def models(self, group: str | None) -> list[Row]:
        """The rows to take defaults from, best first: those of the group, then of the file, latest first."""

        def distance(row: Row) -> tuple[bool, bool]:
            return not (group and self.group_of(row) == self.filled(group)), row.file != self.file

        latest_first = self.rows[::-1]
        return sorted(latest_first, key=distance)

    def filled(self, text: str) -> str:
        return fill(text, self.project.variables)[0]

    def group_of(self, row: Row) -> str:
        return self.filled(row.text("data_flow_group"))

    def _choose_file(self, group: str | None) -> Path:
        files = self.project.files
        if group and (own := [row.file for row in self.rows if self.group_of(row) == self.filled(group)]):
            return own[-1]
        file = next((file for file in files if file not in {row.file for row in self.rows}), files[-1])
        if len(files) > 1:
            self.notes.append(
                f"The project has {len(files)} onboarding files, and {shown_file(file)} was chosen. "
                "For another, give it as PATH, or pass one of its groups as --group."
            )
        return file

    def _note_neighbours(self) -> None:
        """Without an sdp.yml, the files of a folder may be one project or alternatives."""
        folder = self.project.folder
        if other := next(
            (f for f in _settings(folder, self.overrides, self.file_system).files if f != self.file), None
        ):
            self.notes.append(
                f"Ids, names and sources were not compared with those of {shown_file(other)}. "
                "If the files are one project, list them under `onboarding` in an sdp.yml."
            )

    def _may_pass(self, error: Diagnostic) -> bool:
        """What the first rows may cure. The result is validated in any case."""
        no_files = error.code == "missing-file" and not self.project.files and self.project.settings_file.readable
        return no_files or (error.code, error.at.file) == ("empty-file", str(self.file))


def _settings(path: Path, overrides: Overrides, file_system: FileSystem) -> Project:
    return Project(path, overrides, file_system, Diagnostics())


def _with_file(file_system: FileSystem, file: Path) -> FileSystem:
    return file_system if file_system.kind(file) else Overlay(file_system, {file: b""})


def _lists(settings: Path, overrides: Overrides, file_system: FileSystem, file: Path) -> bool:
    project = _settings(settings, overrides, _with_file(file_system, file))
    if project.settings.onboarding:
        return file in project.files
    return file.parent == project.folder and file.suffix.lower() in _SUFFIXES


def _first_file(project: Project) -> Path:
    """A name that the project's first pattern matches."""
    pattern = next(iter(project.settings.onboarding), "*").replace("**/", "")
    file = Path(anchored(re.sub(r"\*+", "onboarding", pattern), project.folder))
    return file if file.suffix else file.with_suffix(".yml")


def _rows(file_system: FileSystem, file: Path) -> list[Row]:
    root = read_document(file_system, file, Diagnostics())
    nodes = [] if root is None else root.value if isinstance(root.value, list) else [root]
    return [Row(file, cast(dict[str, Any], node.plain())) for node in nodes if isinstance(node.value, dict)]
