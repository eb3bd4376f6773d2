"""Turns the rows of both DataflowSpec tables into the files of a project."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from sdp_dagster.dataflowspec.destination import Destination
from sdp_dagster.dataflowspec.layout import COLUMNS, DataflowSpecError, Row, present
from sdp_dagster.dataflowspec.reading.entries import Entry, Values
from sdp_dagster.dataflowspec.reading.files import Files, as_yaml
from sdp_dagster.dataflowspec.reading.project_settings import carried_settings
from sdp_dagster.dataflowspec.reading.versions import current_rows
from sdp_dagster.onboarding.field_types import LAYERS
from sdp_dagster.project.diagnostics import some
from sdp_dagster.project.project import Project


def project_files(stored: Mapping[str, list[Row]], origin: Project, place: Destination, notes: list[str]) -> Files:
    """`stored` holds the rows by layer. The settings that no table holds are taken from the project `origin`."""
    files, rewrites = Files(), dict[str, str]()
    entries = {}
    for layer in LAYERS:
        rows = current_rows(layer, stored.get(layer, []), notes)
        notes += _unknown_columns(layer, rows)
        entries[layer] = [Entry(layer, row, origin.env, files, rewrites, notes) for row in rows]
    every = [*entries["bronze"], *entries["silver"]]
    if not every:
        raise DataflowSpecError("The DataflowSpec tables have no rows.", "Check the database.")
    groups = defaultdict(list)
    for row in _with_unique_ids(list(_joined(entries["bronze"], entries["silver"])), notes):
        groups[row["data_flow_group"]].append(row)

    onboarding = [files.add_yaml("flows", group, rows) for group, rows in groups.items()]
    settings: dict[str, Any] = {"onboarding": onboarding} | carried_settings(origin, place, groups, files)
    target = settings["targets"][origin.target_name]
    target["paths"] = {files.literal(k): files.literal(v) for k, v in rewrites.items()} | target["paths"]
    for group in sorted({entry.group for entry in every if entry.extras.combined}):
        settings["groups"].setdefault(group, {}).setdefault("pipeline_mode", "combined")
    settings["variables"] |= files.variables
    settings["targets"][origin.target_name] = present(target)
    files.texts["sdp.yml"] = as_yaml(present(settings))
    given = {name for level in (settings, *settings["groups"].values()) for name in present(level)}
    for name in sorted({name for entry in every for name in entry.extras.settings} - given):
        users = some([entry.name for entry in every if name in entry.extras.settings])
        notes.append(f"The project of {users} set `{name}`, which no table holds. Add it to sdp.yml, or pass --from.")
    return files


def _unknown_columns(layer: str, rows: list[Row]) -> Iterator[str]:
    users = defaultdict[str, list[str]](list)
    for row in rows:
        for name in sorted(present(row).keys() - COLUMNS[layer].keys()):
            users[name] += [row["dataFlowId"]] if row[name] not in ("{}", "[]", "null") else []
    for name, ids in present(users).items():
        message = f"The {layer} column {name} is newer than SDP-META 0.1.0, and is not imported (flows: {some(ids)})."
        if "mask" in name.lower():
            fix = "The masked columns would be open. Set the masks in Unity Catalog, and import a copy without it."
            raise DataflowSpecError(message, fix)
        yield message


def _joined(bronze: list[Entry], silver: list[Entry]) -> Iterator[Values]:
    """A silver row joins the bronze row of its id and group, if that is what it reads."""
    left = {(entry.group, entry.id): entry for entry in silver}
    for entry in bronze:
        partner = left.get((entry.group, entry.id))
        fits = partner is not None and partner.reads in (None, entry.name)
        yield _row(entry) | (left.pop((entry.group, entry.id)).fields if fits else {})
    yield from map(_row, left.values())


def _row(entry: Entry) -> Values:
    return {"data_flow_id": entry.id, "data_flow_group": entry.group} | entry.source | entry.fields


def _with_unique_ids(rows: list[Values], notes: list[str]) -> Iterator[Values]:
    """In the tables an id may repeat in another layer or group. In a project it must be unique."""
    taken, seen = {row["data_flow_id"] for row in rows}, set()
    for row in rows:
        old = new = row["data_flow_id"]
        if old in seen:
            number = 1
            while new in taken:
                number += 1
                new = f"{old}_{number}"
            taken.add(new)
            table = row.get("silver_table") or row.get("bronze_table")
            notes.append(
                f"Separate flows share the id {old}, so that of {table} in the group {row['data_flow_group']} is now "
                f"{new}. To replace its old row, `onboard` needs --overwrite."
            )
        seen.add(old)
        yield row | {"data_flow_id": new}
