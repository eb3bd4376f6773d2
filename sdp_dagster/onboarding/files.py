"""Reads a project's onboarding files into rows."""

from pathlib import Path

from sdp_dagster.project.diagnostics import Diagnostics, Refusal, shown
from sdp_dagster.project.documents.document import Node, read_document
from sdp_dagster.project.documents.file_systems import FileSystem
from sdp_dagster.project.limits import MAX_FLOWS
from sdp_dagster.project.project import Project
from sdp_dagster.project.reading.block import Block
from sdp_dagster.project.reading.scope import Scope
from sdp_runtime.spec import Location


def read_onboarding_files(project: Project, diagnostics: Diagnostics) -> tuple[list[Node], bool]:
    """The rows, and whether every file could be read. Raises Refusal if reading on makes no sense."""
    nodes, all_read = list[Node](), True
    for file in project.files:
        found = _row_nodes(project.file_system, file, diagnostics)
        nodes += found or ()
        all_read &= found is not None
        if len(nodes) > MAX_FLOWS:
            message = f"The project has more than {MAX_FLOWS} flows."
            raise Refusal("limit", nodes[MAX_FLOWS].at, message, "Split it into several projects.")
    environments = environments_of(nodes)
    if environments and not any(str(key).endswith(f"_{project.env}") for node in nodes for key in node.value or ()):
        # Otherwise every row would report each of its fields as missing.
        message = f'No key ends in "_{project.env}". The files have keys for: {", ".join(sorted(environments))}.'
        raise Refusal("missing-environment", nodes[0].at, message, f"Pass --env {min(environments)}.")
    return nodes, all_read


def _row_nodes(file_system: FileSystem, file: Path, diagnostics: Diagnostics) -> list[Node] | None:
    if file.suffix.lower() == ".sql":
        fix = "List it under `sql` in sdp.yml, with a group, and pass the project's folder."
        diagnostics.error("bad-value", Location(str(file)), "This is a SQL file, not an onboarding file.", fix)
        return None
    root = read_document(file_system, file, diagnostics)
    if root is None:
        return None
    if not root.value:
        diagnostics.error(
            "empty-file", root.at, "The file has no rows.", "Add a row, or take the file out of the project."
        )
        return None
    if isinstance(root.value, dict) and (named := root.value.get("onboarding_file_path")):
        message = "These are the settings of SDP-META's onboarding job, not an onboarding file."
        fix = (
            "`sdp-dagster onboard` runs them. Give other commands the file that this line names, with --env and --var."
        )
        diagnostics.error("bad-value", named.at, message, fix)
        return None
    if isinstance(root.value, dict) and "data_flow_id" not in root.value and {"tasks", "job_id"} & root.value.keys():
        fix = "Save its onboarding task's `named_parameters` as a JSON file, and pass that to `onboard`."
        diagnostics.error("bad-value", root.at, "This is a Databricks job, not an onboarding file.", fix)
        return None
    nodes = root.value if isinstance(root.value, list) else [root]
    for node in nodes:
        if not isinstance(node.value, dict):
            diagnostics.error("bad-value", node.at, "A row must be a map.", 'Start it with "data_flow_id".')
    return [node for node in nodes if isinstance(node.value, dict)]


def environments_of(nodes: list[Node]) -> set[str]:
    """Every row names a bronze table, so that field shows which environments the files know."""
    stem = "bronze_database_"
    keys = {key for node in nodes if isinstance(node.value, dict) for key in node.value if key.startswith(stem)}
    return {key.removeprefix(stem) for key in keys if not key.startswith(f"{stem}quar")}


def as_rows(nodes: list[Node], scope: Scope) -> list[Block]:
    """Each row reports its problems under its id."""
    rows = []
    by_id: dict[str, Block] = {}
    for node in nodes:
        flow_id = Block(node, scope).text("data_flow_id")
        row = Block(node, scope, f"flow {flow_id}" if flow_id else "")
        if flow_id and (first := by_id.setdefault(flow_id, row)) is not row:
            message = f"The id is also used at {shown(first.at('data_flow_id'))}."
            row.error("duplicate-id", "data_flow_id", message, "Give each row of the project its own id.")
        rows.append(row)
    return rows
