"""The sdp.yml of an imported project: that of the project which the tables came from, if there is one."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

from sdp_dagster.dataflowspec.destination import Destination, filled
from sdp_dagster.dataflowspec.layout import present
from sdp_dagster.dataflowspec.reading.files import Files
from sdp_dagster.project.diagnostics import Diagnostics, ProjectError
from sdp_dagster.project.documents.document import read_document
from sdp_dagster.project.documents.text import read_text
from sdp_dagster.project.project import Project
from sdp_dagster.project.settings.paths import anchored


def carried_settings(origin: Project, place: Destination, groups: Collection[str], files: Files) -> dict[str, Any]:
    """The tables hold one environment, so one target is left. It has a warehouse of its own."""
    root = origin.settings_file.path and read_document(origin.file_system, origin.settings_file.path, Diagnostics())
    settings: Any = (root and root.plain()) or {}
    flags, at = origin.overrides, origin.target_at("paths")
    target = (settings.get("targets") or {}).get(origin.target_name) or {}
    paths = {key: anchored(filled(origin, to, at), origin.folder) for key, to in origin.target.paths.items()}
    paths |= {key: anchored(to, Path.cwd()) for key, to in flags.paths.items()}
    target |= {
        "env": origin.env,
        "backend": origin.backend,
        "warehouse": None,
        "paths": files.literal(paths),
        "variables": {**origin.target.variables, **flags.variables},
        "pipeline_mode": flags.mode or target.get("pipeline_mode"),
        "sql_warehouse_id": place.sql_warehouse_id,
    }
    tables = (settings.get("dataflowspec") or {}) | {"bronze_path": None, "silver_path": None}
    for table in place.tables:
        tables["database"], _, tables[f"{table.layer}_table"] = table.name.rpartition(".")
        tables[f"{table.layer}_path"] = files.literal(table.path)
    settings["sql"] = _sql_entries(origin, files)
    groups = {*groups, *(entry["group"] for entry in settings["sql"])}
    kept = {name: group or {} for name, group in (settings.get("groups") or {}).items() if name in groups}
    for level in (settings, *kept.values()):
        if level.get("hooks"):
            level["hooks"] = _copied(level["hooks"], origin, files)
    return {key: value for key, value in settings.items() if key not in ("onboarding", "default_target") and value} | {
        "variables": dict(origin.settings.variables),
        "targets": {origin.target_name: target},
        "groups": kept,
        "dataflowspec": present(tables),
    }


def _sql_entries(origin: Project, files: Files) -> list[dict[str, Any]]:
    """The tables hold no SQL, so its files are copied."""
    copies, diagnostics = defaultdict(list), Diagnostics()
    for path, number in origin.sql_files.items():
        if (text := read_text(origin.file_system, path, diagnostics)) is None:
            raise ProjectError(diagnostics.in_order())
        copies[number].append(files.add("sql", path.stem, ".sql", text))
    entries = ((origin.settings.sql[number], names) for number, names in copies.items())
    return [entry.model_dump(by_alias=True, exclude_none=True) | {"files": names} for entry, names in entries]


def _copied(hooks: dict[str, Any] | str, origin: Project, files: Files) -> Any:
    """The same hooks, with their files in the new project."""
    if isinstance(hooks, dict):
        return {name: _copied(item, origin, files) for name, item in present(hooks).items()}
    at, diagnostics = origin.settings_file.at("hooks"), Diagnostics()
    file, _, function = filled(origin, hooks.strip(), at).rpartition(":")
    code = read_text(origin.file_system, Path(anchored(file, origin.folder)), diagnostics, at)
    if code is None:
        raise ProjectError(diagnostics.in_order())
    return f"{files.add('hooks', Path(file).stem, '.py', code)}:{function}"
