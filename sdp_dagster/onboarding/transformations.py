"""Reads silver transformation files, and finds the entry for each table."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from sdp_dagster.onboarding import fields
from sdp_dagster.onboarding.blocks import check_keys
from sdp_dagster.project.diagnostics import closest, quoted, shown
from sdp_dagster.project.documents.document import Node, read_document
from sdp_dagster.project.reading.block import Block
from sdp_runtime.spec import Location

_FIELD = "silver_transformation_json_{env}"


@dataclass(frozen=True)
class Transformation:
    """One entry of a transformation file: its expressions, each with its line."""

    select: dict[str, Location] = field(default_factory=dict)
    where: dict[str, Location] = field(default_factory=dict)
    origin: Location = field(default_factory=Location)
    # False if an error hides some of its columns.
    whole: bool = True


class Transformations:
    """The entries of all the files that rows name. As in SDP-META, a row can use an entry of another row's file."""

    def __init__(self, rows: Iterable[Block]) -> None:
        self._pool: dict[str, list[Transformation]] = defaultdict(list)
        self._read: set[Path] = set()
        tried: set[Path] = set()
        for row in rows:
            path = row.side_file(_FIELD)
            if path and path not in tried:
                self._add(row, path)
                # A missing file is tried again, so that each row that names it gets the error.
                if row.scope.is_readable(path):
                    tried.add(path)

    def find(self, row: Block) -> Transformation:
        table, path = row.text("silver_table") or "", row.side_file(_FIELD)
        if row.has(_FIELD) and path not in self._read:
            return Transformation(whole=False)
        pooled = self._pool.get(table, [])
        matches = [entry for entry in pooled if entry.origin.file == str(path)] or pooled
        if not matches:
            near = closest(table, self._pool, 0.85)
            row.warning(
                "no-transformation",
                _FIELD if path else "silver_table",
                f"No transformation has the target_table {quoted(table)}, so all columns are copied.",
                f"Is it the entry for {quoted(near)}? Letter case counts."
                if near
                else 'Add one. `select_exp: ["*"]` copies all.',
            )
            return Transformation()
        first = matches[0]
        for other in matches[1:]:
            if (list(other.select), list(other.where)) != (list(first.select), list(first.where)):
                row.error(
                    "ambiguous-transformation",
                    "silver_table",
                    f"Two transformations match {quoted(table)}: {shown(first.origin)} and {shown(other.origin)}.",
                    "Remove one, or give each row a file with only its own.",
                )
        return first

    def _add(self, row: Block, path: Path) -> None:
        root = read_document(row.scope.project.file_system, path, row.scope.diagnostics, row.at(_FIELD))
        if root is None:
            return
        if root.value is None:
            row.scope.diagnostics.error(
                "empty-file", root.at, "The file has no transformations.", "Add them, or write []."
            )
            return
        self._read.add(path)
        file = Block(Node({"transformations": root}, root.at), row.scope, side_file=True)
        for entry in file.blocks("transformations"):
            check_keys(entry, fields.TRANSFORMATION)
            select = entry.expressions("select_exp", select=True)
            whole = len(select) == len(entry.items("select_exp"))
            found = Transformation(select, entry.expressions("where_clause"), entry.origin, whole)
            if entry.has("target_table"):
                self._pool[entry.text("target_table") or ""].append(found)
