"""The JSON settings of SDP-META's onboarding job, or of its command line."""

from dataclasses import dataclass, replace
from pathlib import Path

from sdp_dagster.dataflowspec.destination import Choices, filled
from sdp_dagster.dataflowspec.layout import DataflowSpecError
from sdp_dagster.onboarding.field_types import LAYERS
from sdp_dagster.project.diagnostics import Diagnostic, Diagnostics, ProjectError, closest, quoted, shown
from sdp_dagster.project.documents.document import Node, read_document
from sdp_dagster.project.documents.file_systems import FileSystem
from sdp_dagster.project.project import Overrides, Project
from sdp_dagster.project.settings.paths import is_remote

_FILE = "onboarding_file_path"
_LAYERS = {"bronze": "bronze", "silver": "silver", "bronze_silver": None}
_VARIABLES = (
    "uc_catalog_name",
    "uc_volume_path",
    "bronze_schema",
    "silver_schema",
    "sdp_meta_schema",
    "dlt_meta_schema",
)
_KEYS = (
    *(_FILE, "onboard_layer", "database", "env", "import_author", "version", "uc_enabled", "overwrite"),
    *(f"{layer}_dataflowspec_{part}" for layer in LAYERS for part in ("table", "path")),
    *_VARIABLES,
)


@dataclass(frozen=True)
class Request:
    """What a command was asked, once a job's settings are merged under its flags."""

    path: Path
    overrides: Overrides
    choices: Choices
    diagnostics: tuple[Diagnostic, ...] = ()


def with_job(request: Request, needs_file: bool) -> Request:
    """The request as it is, unless its path is a job's settings. `needs_file` says that the project will be read."""
    file_system, diagnostics = FileSystem(), Diagnostics()
    root = (
        read_document(file_system, request.path.absolute(), diagnostics)
        if file_system.kind(request.path) == "file"
        else None
    )
    if root is None and len(diagnostics) and not needs_file:
        raise ProjectError(diagnostics.in_order())
    if root is None or not isinstance(root.value, dict) or _FILE not in root.value:
        return request
    nodes, flags = root.value, request.overrides
    given = _texts(nodes, diagnostics)
    if _FILE not in given:
        raise DataflowSpecError(f'{shown(nodes[_FILE].at)}: "{_FILE}" is empty.', "Name the onboarding file.")
    variables = {name: given[name] for name in _VARIABLES if name in given}
    env = flags.env or given.get("env", "prod")
    overrides = replace(flags, env=env, variables={**variables, **flags.variables})
    project = Project(request.path, overrides, file_system, Diagnostics())
    given = {key: filled(project, text, nodes[key].at) for key, text in given.items()}

    layer = given.get("onboard_layer", "bronze_silver").lower()
    if layer not in _LAYERS:
        message = f'{shown(nodes["onboard_layer"].at)}: "onboard_layer" cannot be {quoted(layer)}.'
        raise DataflowSpecError(message, f"Write one of: {', '.join(_LAYERS)}.")
    if given.get("overwrite", "False") not in ("True", "False", "false") and request.choices.overwrite is None:
        message = f'"overwrite" is {quoted(given["overwrite"])}, and only "True" replaces the tables: this upserts.'
        diagnostics.warning("no-effect", nodes["overwrite"].at, message, 'Write "True" or "False", in quotes.')
    file = _onboarding_file(project, given[_FILE])
    if file is None and needs_file:
        message = f"{shown(nodes[_FILE].at)}: {given[_FILE]} is not on this machine."
        raise DataflowSpecError(message, "Correct the path, or point it at a local copy with --map FROM=TO.")
    home = project.path.parent
    paths = {x: given[key] for x in LAYERS if (key := f"{x}_dataflowspec_path") in given}
    choices = Choices(
        layer=_LAYERS[layer],
        overwrite=given.get("overwrite") == "True",
        database=given.get("database"),
        version=given.get("version"),
        author=given.get("import_author"),
        tables={x: given[key] for x in LAYERS if (key := f"{x}_dataflowspec_table") in given},
        paths={x: project.paths.resolve(path, home).resolved for x, path in paths.items()},
        uc_enabled=given.get("uc_enabled", "").lower() == "true",
    )
    return Request(file or request.path, overrides, request.choices.over(choices), diagnostics.in_order())


def _texts(nodes: dict[str, Node], diagnostics: Diagnostics) -> dict[str, str]:
    for key, node in nodes.items():
        if key not in _KEYS:
            near = closest(key, _KEYS, 0.85)
            fix = f'Rename it to "{near}".' if near else "Remove it, unless SDP-META's command line needs it."
            diagnostics.warning("unknown-field", node.at, f"{quoted(key)} has no effect on the tables.", fix)
        elif isinstance(node.value, dict | list):
            raise DataflowSpecError(f'{shown(node.at)}: "{key}" must be text.', "Correct the value.")
    return {key: n.value for key, n in nodes.items() if key in _KEYS and isinstance(n.value, str) and n.value}


def _onboarding_file(project: Project, written: str) -> Path | None:
    """SDP-META starts a relative path at the working directory. The settings' own folder is tried first."""
    places = [project.side_paths.resolve(written, base).resolved for base in (project.path.parent, Path.cwd())]
    local = [Path(place) for place in places if not is_remote(place)]
    return next((path for path in local if path.exists()), None)
