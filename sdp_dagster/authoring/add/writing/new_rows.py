"""Candidates to rows: ids, names, and the schemas that the project already uses."""

import itertools
import re
from dataclasses import dataclass
from functools import cache

from sdp_dagster.authoring.add.existing import Existing
from sdp_dagster.authoring.add.request import AddRequest
from sdp_dagster.authoring.add.sources.candidates import Candidate, Findings
from sdp_dagster.authoring.add.sources.overlaps import NamedReach, Reach, files_of, reach_of, topics_of
from sdp_dagster.authoring.add.writing.side_files import SideFiles
from sdp_dagster.project.documents.placeholders import PLACEHOLDER
from sdp_dagster.project.names import dagster_name

_FIRST_ID = 100
_NUMBER = re.compile(r"[0-9]{1,30}")
# By environment: the catalog, which may be empty, and the database.
Schemas = dict[str, tuple[str, str]]


@dataclass(frozen=True)
class NewRow:
    """The fields of a row that is about to be written."""

    candidate: Candidate
    id: str
    group: str
    # The full name of its bronze table.
    bronze: str
    fields: dict[str, object]


class RowMaker:
    """Turns candidates into rows, with free ids and names."""

    def __init__(self, existing: Existing, request: AddRequest, findings: Findings) -> None:
        self._existing, self._request, self._findings = existing, request, findings
        self._env = existing.project.env
        self._medallion = existing.project.settings.conventions == "medallion"
        self._taken = set(existing.registry.tables)
        self._schemas = cache(self._find_schemas)
        self.side_files = SideFiles(existing)
        # What is read, and by which table.
        self._readers = [(reach_of(source), table.name) for source, table in existing.sources]
        ids = [existing.filled(row.text("data_flow_id")) for row in existing.rows]
        numbers = [id for id in (*ids, *(c.id or "" for c in findings.candidates)) if _NUMBER.fullmatch(id)]
        highest = max(numbers, key=int, default=str(_FIRST_ID - 1))
        self._ids = (str(number).zfill(len(highest)) for number in itertools.count(int(highest) + 1))
        nearest = next(iter(existing.models(None)), None)
        # Without rows, only these say where the project keeps its tables.
        self._sql = [] if nearest else existing.project.settings.sql[::-1]
        first_group = self._sql[0].group if self._sql else "main"
        self._group = request.group or (nearest.text("data_flow_group") if nearest else first_group)
        follows = any(row.text("bronze_table").startswith("bronze_") for row in existing.models(None)[:20])
        # A project from `init` keeps all layers in one schema, also once its sample is gone.
        self._one_schema = not nearest and "uc_schema_name" in existing.project.variables
        self._prefixed = self._medallion or follows or self._one_schema

    def rows(self) -> list[NewRow]:
        return [row for candidate in self._findings.candidates if (row := self._row(candidate))]

    def _row(self, candidate: Candidate) -> NewRow | None:
        group = candidate.group or self._group
        reach = self._reach(candidate)
        if self._is_read(candidate, reach, group):
            return None
        names = self._names(candidate, reach, group)
        bronze = self._full(group, "bronze", names["bronze"])
        self._readers.append((reach, bronze))

        id = candidate.id or next(self._ids)
        fields: dict[str, object] = {"data_flow_id": id, "data_flow_group": group}
        fields |= {"source_system": candidate.system} if candidate.system else {}
        details = {f"source_path_{env}": path for env, path in candidate.paths.items()} | dict(candidate.details)
        if candidate.ddl:
            stem = names["bronze"].removeprefix("bronze_")
            details["source_schema_path"] = self.side_files.add(
                self.side_files.schemas, slug(stem), ".ddl", candidate.ddl
            )
        fields |= {"source_format": candidate.source_format, "source_details": details}
        for layer, name in names.items():
            fields |= self._layer(candidate, group, layer, name)
        return NewRow(candidate, id, group, bronze, fields)

    def _layer(self, candidate: Candidate, group: str, layer: str, name: str) -> dict[str, object]:
        schemas = self._schemas(group, layer)
        fields: dict[str, object] = {f"{layer}_catalog_{env}": pair[0] for env, pair in schemas.items() if pair[0]}
        fields |= {f"{layer}_database_{env}": pair[1] for env, pair in schemas.items()}
        fields[f"{layer}_table"] = name
        if candidate.comment or self._medallion:
            made = f"{'Raw' if layer == 'bronze' else 'Refined'} records of {candidate.stem}."
            # Braces would be filled in as a variable.
            fields[f"{layer}_table_comment"] = PLACEHOLDER.sub(r"(\1)", candidate.comment or made)
        if candidate.odd_names:
            fields[f"{layer}_table_properties"] = {"delta.columnMapping.mode": "name"}
        if candidate.snapshot:
            # Silver follows bronze's rows as they are, since a stream cannot read a table that is merged into.
            fields[f"{layer}_apply_changes_from_snapshot"] = dict(candidate.snapshot)
        options = self._options(candidate) if layer == "bronze" else {}
        return fields | ({"bronze_reader_options": options} if options else {})

    def _names(self, candidate: Candidate, reach: Reach, group: str) -> dict[str, str]:
        """By layer. A name that is made up gives way to one that is taken; a given one is an error then."""
        first = candidate.bronze_table or slug(candidate.stem)
        for number in itertools.count(1):
            stem = first if number == 1 else f"{first}_{number}"
            names = {"bronze": self._named("bronze", stem, is_given=bool(candidate.bronze_table))}
            if not self._request.bronze_only:
                silver = self._named("silver", stem.removeprefix("bronze_") if self._prefixed else stem, False)
                if self._full(group, "silver", silver) == self._full(group, "bronze", names["bronze"]):
                    silver += "_silver"
                names["silver"] = self._named("silver", candidate.silver_table or silver, is_given=True)
            full = {self._full(group, layer, name) for layer, name in names.items()}
            is_own_source = reach.meets(NamedReach(frozenset(full)))
            if candidate.bronze_table or not (full & self._taken or is_own_source):
                break
        if number > 1:
            self._findings.notes.append(f"The name {first} is taken, so {candidate.source} becomes {stem}.")
        self._taken |= full
        return names

    def _named(self, layer: str, name: str, is_given: bool = True) -> str:
        """A name from an inventory gains a prefix only if the project's conventions demand one."""
        wanted = self._medallion if is_given and not self._request.table else self._prefixed
        return f"{layer}_{name}" if wanted and not name.lower().startswith(f"{layer}_") else name

    def _full(self, group: str, layer: str, name: str) -> str:
        parts = (*self._schemas(group, layer)[self._env], name)
        return self._existing.filled(".".join(filter(None, parts))).lower()

    def _find_schemas(self, group: str, layer: str) -> Schemas:
        variables, models = self._existing.project.variables, self._existing.models(group)
        given = self._request.bronze_schema if layer == "bronze" else self._request.silver_schema
        catalog, default = "{uc_catalog_name}" if "uc_catalog_name" in variables else "", layer
        default = "{uc_schema_name}" if self._one_schema else default
        if entry := min(self._sql, key=lambda entry: entry.group != group, default=None):
            catalog, default = entry.catalog or catalog, entry.schema_ or default
        default = f"{{{layer}_schema}}" if f"{layer}_schema" in variables else default
        found: Schemas = {}
        for env in self._existing.environments:
            pairs = ((row.text(f"{layer}_catalog_{env}"), row.text(f"{layer}_database_{env}")) for row in models)
            if own := next((pair for pair in pairs if pair[1]), None):
                found[env] = own
            elif layer == "silver" and not any(row.text(f"silver_database_{self._env}") for row in models):
                found[env] = _in_schema(self._schemas(group, "bronze")[env], default)
            else:
                found[env] = found.get(self._env, (catalog, default))
        return {env: _in_schema(pair, given) for env, pair in found.items()} if given else found

    def _is_read(self, candidate: Candidate, reach: Reach, group: str) -> bool:
        """Skips it if so. A name that is given may ask for a second table from one source, which is noted."""
        findings, given = self._findings, candidate.bronze_table
        wanted = given and self._full(group, "bronze", self._named("bronze", given))
        rivals = [] if candidate.is_unread else [pair for pair in self._readers if pair[0].meets(reach)]
        if reader := next(
            (name for other, name in rivals if other.covers(reach) and (not wanted or name == wanted)), None
        ):
            findings.skip_known(candidate.source, reader)
            return True
        if not wanted and (reader := next((name for other, name in rivals if reach.covers(other)), None)):
            fix = "Narrow the path, or name a table to read them twice."
            findings.skip_partly_read(candidate.source, f"Some of its files are read by {reader}. {fix}")
            return True
        if rivals:
            findings.notes.append(f"{candidate.source} overlaps what {rivals[0][1]} reads, so rows may be in both.")
        return False

    def _reach(self, candidate: Candidate) -> Reach:
        filled = self._existing.filled
        details = {key: filled(value) for key, value in candidate.details.items()}
        if candidate.paths:
            written = filled(candidate.paths[self._env])
            path = self._existing.project.paths.resolve(written, self._existing.file.parent)
            return files_of(path, {key: filled(value) for key, value in self._options(candidate).items()})
        if "source_table" in details:
            return NamedReach(frozenset([f"{details.get('source_database')}.{details['source_table']}".lower()]))
        return topics_of(details)

    def _options(self, candidate: Candidate) -> dict[str, str]:
        given = {key.lower() for key in self._request.options}
        options = {key: value for key, value in candidate.options.items() if key.lower() not in given}
        return options | dict(self._request.options)


def _in_schema(old: tuple[str, str], schema: str) -> tuple[str, str]:
    """Another schema in the same catalog, unless it names its own."""
    if len(own := _parts(schema)) > 1:
        return own[0], ".".join(own[1:])
    return old[0], ".".join([*_parts(old[1])[:-1], schema])


def _parts(name: str) -> list[str]:
    """A placeholder may hold dots too."""
    return re.split(r"\.(?![^{}]*\})", name)


def slug(text: str) -> str:
    name = re.sub(r"_+", "_", dagster_name(text.encode(errors="replace").decode())).strip("_").lower()[:200]
    return f"t_{name}" if name[0].isdigit() else name
