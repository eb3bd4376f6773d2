"""A whole project, parsed and checked."""

import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from sdp_dagster.onboarding.rows import read_row
from sdp_dagster.onboarding.transformations import Transformations
from sdp_dagster.project import last_good
from sdp_dagster.project.checks import graph
from sdp_dagster.project.checks.columns import ColumnChecker
from sdp_dagster.project.checks.conventions import check_conventions
from sdp_dagster.project.checks.credentials import check_credentials
from sdp_dagster.project.checks.dataflowspec import check_spec_assets
from sdp_dagster.project.checks.lakeflow import check_lakeflow
from sdp_dagster.project.checks.tolerances import Tolerances, Verdict, read_tolerances, verdict
from sdp_dagster.project.conventions import supplied
from sdp_dagster.project.diagnostics import Diagnostic, Diagnostics, ProjectError, closest, quoted, shown
from sdp_dagster.project.documents.block import Block
from sdp_dagster.project.documents.document import Node, read_document
from sdp_dagster.project.documents.file_systems import FileSystem, Recording, Unreadable
from sdp_dagster.project.documents.hooks import Hooks
from sdp_dagster.project.documents.scope import Scope
from sdp_dagster.project.garbage_collection import collecting_rarely
from sdp_dagster.project.lakeflow_pipelines import LakeflowPipeline, lakeflow_pipelines
from sdp_dagster.project.limits import MAX_FLOWS, Budget, LimitError, counted
from sdp_dagster.project.lineage.columns import Known
from sdp_dagster.project.names import check_collisions
from sdp_dagster.project.project import Overrides, Project
from sdp_dagster.project.settings.backends import CAPABILITIES, BackendName
from sdp_dagster.project.settings.placement import check_reach
from sdp_dagster.result import RuleCount
from sdp_dagster.sql.tables import read_sql_files
from sdp_runtime.spec import Expectation, Location, Mode, Pipeline, Table, spec_hash


@dataclass(frozen=True)
class Registry:
    """`tables` (by full name, parents first) and `diagnostics` are public."""

    tables: Mapping[str, Table]
    diagnostics: tuple[Diagnostic, ...]
    pipelines: tuple[Pipeline, ...] = field(repr=False)
    project: Project = field(repr=False, compare=False)
    # Only on a Databricks target.
    lakeflow: tuple[LakeflowPipeline, ...] = field(default=(), repr=False)
    columns: Known = field(default_factory=dict, repr=False)
    tolerances: Tolerances = field(default_factory=dict, repr=False)
    # Today's errors and files, if these are the last good ones instead.
    broken: tuple[Diagnostic, ...] = field(default=(), repr=False)
    broken_files: Recording | None = field(default=None, repr=False, compare=False)

    @cached_property
    def versions(self) -> dict[str, str]:
        return {name: spec_hash(table) for name, table in self.tables.items()}

    @cached_property
    def observed(self) -> set[str]:
        """The tables that Dagster only watches."""
        return {d.table.name for pipeline in self.lakeflow if pipeline.observe_only for d in pipeline.datasets}

    def verdict(self, table: Table, rule: Expectation, count: RuleCount) -> Verdict:
        return verdict(rule, count, self.tolerances.get((table.name, rule.check)))

    @property
    def valid(self) -> bool:
        return all(diagnostic.severity != "error" for diagnostic in self.diagnostics)


def load_registry(
    path: str | os.PathLike[str],
    *,
    target: str | None = None,
    env: str | None = None,
    variables: Mapping[str, str] | None = None,
    paths: Mapping[str, str] | None = None,
    backend: BackendName | None = None,
    mode: Mode | None = None,
    warehouse: str | os.PathLike[str] | None = None,
) -> Registry:
    """Reads a project folder, an sdp.yml or one onboarding file.

    Raises ProjectError on any error, unless the project keeps its last good files.
    """
    if backend not in (None, *CAPABILITIES) or mode not in (None, "split", "combined"):
        raise ValueError("backend is spark or databricks, and mode is split or combined")
    place = os.fspath(warehouse) if warehouse else None
    overrides = Overrides(target, env, variables or {}, paths or {}, backend, mode, place)
    registry = read_project(Path(path), overrides)
    if registry.valid:
        last_good.remember(registry.project)
        return registry
    if files := last_good.recall(registry.project):
        earlier = read_project(Path(path), overrides, files)
        if earlier.valid and last_good.is_wanted(earlier.project):
            errors = tuple(d for d in registry.diagnostics if d.severity == "error")
            return replace(earlier, broken=errors, broken_files=registry.project.view)
    raise ProjectError(registry.diagnostics)


def read_project(path: Path, overrides: Overrides, view: FileSystem | None = None) -> Registry:
    """Returns as much as could be read, with all problems."""
    diagnostics = Diagnostics()
    project = None
    try:
        with collecting_rarely(), counted() as budget:
            project = Project(path, overrides, view or FileSystem(), diagnostics)
            return _read(project, diagnostics, budget)
    except LimitError as error:
        diagnostics.error("limit", error.at or Location(str(path.absolute())), error.message, error.fix)
    if project is None:
        # Its settings are past a limit, so it has none.
        project = Project(path, overrides, Unreadable(view or FileSystem()), Diagnostics())
    return Registry({}, diagnostics.in_order(), (), project)


def _read(project: Project, diagnostics: Diagnostics, budget: Budget) -> Registry:
    nodes, all_read = list[Node](), bool(project.all_files)
    for file in project.files:
        found = _row_nodes(project.view, file, diagnostics)
        nodes += found or ()
        all_read &= found is not None
        if len(nodes) > MAX_FLOWS:
            message = f"The project has more than {MAX_FLOWS} flows."
            raise LimitError(nodes[MAX_FLOWS].at, message, "Split it into several projects.")
    budget.rows = len(nodes)

    environments = environments_of(nodes)
    if environments and not any(str(key).endswith(f"_{project.env}") for node in nodes for key in node.value or ()):
        # Otherwise every row would report each of its fields as missing.
        message = f'No key ends in "_{project.env}". The files have keys for: {", ".join(sorted(environments))}.'
        diagnostics.error("missing-environment", nodes[0].at, message, f"Pass --env {min(environments)}.")
        return Registry({}, diagnostics.in_order(), (), project)

    scope = Scope(project, diagnostics, project.environments | environments, Hooks(project, diagnostics))
    rows = _rows(nodes, scope)
    transformations = Transformations(rows)
    from_rows = [d for row in rows for d in read_row(row, transformations)]
    declared = graph.parents_first([*from_rows, *read_sql_files(scope)], diagnostics)
    written = declared
    declared = supplied(declared, project.settings) if project.settings.conventions else declared
    columns = ColumnChecker(diagnostics)
    for item in declared:
        columns.check(item)
    tables = {item.table.name: item.table for item in declared}
    if project.settings.conventions:
        check_conventions(written, columns.tables, diagnostics)
    graph.check_sources(tables, diagnostics)
    graph.check_private(tables, project, diagnostics)
    graph.check_sinks(tables, project, diagnostics)
    check_credentials(tables.values(), project, diagnostics)
    if project.external_writes:
        graph.check_paths(tables.values(), diagnostics)
    if project.capabilities.uses_warehouse and isinstance(project.warehouse, str):
        check_reach(tables.values(), project.spark_conf, project.external_writes, diagnostics)
    check_collisions(tables.values(), diagnostics)
    check_spec_assets(project, tables, diagnostics)

    groups = defaultdict(list)
    for table in tables.values():
        groups[table.group].append(table)
    pipelines = tuple(Pipeline(group, project.mode(group), tuple(members)) for group, members in groups.items())
    for pipeline in pipelines:
        graph.check_size(pipeline, diagnostics)
    whole = all_read and not project.single_file
    tolerances = read_tolerances(project, tables, whole, diagnostics)
    if whole:
        named = {row.text("data_flow_group") or "" for row in rows} | {entry.group for entry in project.settings.sql}
        _check_groups(project, named, diagnostics)
    lakeflow = (
        tuple(lakeflow_pipelines(project, pipelines, diagnostics)) if project.capabilities.deploys_pipelines else ()
    )
    check_lakeflow(project, lakeflow, columns.tables, diagnostics)
    return Registry(tables, diagnostics.in_order(), pipelines, project, lakeflow, columns.tables, tolerances)


def _row_nodes(view: FileSystem, file: Path, diagnostics: Diagnostics) -> list[Node] | None:
    if file.suffix.lower() == ".sql":
        fix = "List it under `sql` in sdp.yml, with a group, and pass the project's folder."
        diagnostics.error("bad-value", Location(str(file)), "This is a SQL file, not an onboarding file.", fix)
        return None
    root = read_document(view, file, diagnostics)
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


def _rows(nodes: list[Node], scope: Scope) -> list[Block]:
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


def _check_groups(project: Project, groups: set[str], diagnostics: Diagnostics) -> None:
    named = {name: project.settings_file.at("groups", name) for name in project.settings.groups}
    named |= {name: project.target_at("pipeline_ids", name) for name in project.target.pipeline_ids}
    named |= {name: project.target_at("observe_only") for name in project.target.observe_only if name != "*"}
    for name, group in project.settings.groups.items():
        if group.domain and not project.settings.conventions:
            at, message = project.settings_file.at("groups", name, "domain"), "`domain` has no effect alone."
            diagnostics.warning("no-effect", at, message, "Set `conventions: medallion`, or remove it.")
    listed = ", ".join(sorted(groups)[:20])
    for name in sorted(named.keys() - groups):
        near = closest(name, groups)
        diagnostics.error(
            "unknown-group",
            named[name],
            f"No row has the data_flow_group {quoted(name)}, and no entry of `sql` that group.",
            f'Did you mean "{near}"?' if near else f"The groups are: {listed}.",
        )
