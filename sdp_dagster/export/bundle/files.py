"""A project as a Databricks Declarative Automation Bundle, which runs without sdp-dagster."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from shlex import quote
from typing import Any

from sdp_dagster.backends.databricks.deploy import artifact, pipeline_spec
from sdp_dagster.backends.databricks.deploy.revision import first_deployment
from sdp_dagster.export.bundle import text as bundle_text
from sdp_dagster.export.bundle.checks import refusals, without_local_places
from sdp_dagster.export.bundle.earlier import FILE_NAME, MARK, Earlier
from sdp_dagster.export.bundle.jobs import jobs
from sdp_dagster.export.bundle.text import Substituted, escaped, key_of, pipeline_key
from sdp_dagster.export.folder import ExportError
from sdp_dagster.project.diagnostics import ProjectError
from sdp_dagster.project.lakeflow_pipelines import LakeflowPipeline
from sdp_dagster.project.project import Project
from sdp_dagster.project.registry import Registry
from sdp_dagster.project.settings.backends import CAPABILITIES

# That of the models which the tests use. A CLI that lacks `cascade_on_destroy` would only warn, and drop tables.
_CLI_VERSION = ">= 1.22.1"
# The first stops `bundle destroy`. Only the second helps a pipeline that has left the bundle.
_KEEP_TABLES = {"lifecycle": {"prevent_destroy": True}, "cascade_on_destroy": False}
_HEADER = f"""\
{MARK} Put your own settings into resources/*.yml, which no export touches.
# If a pipeline exists already, bind it before the first deployment, and keep its default catalog and schema:
#   databricks bundle deployment bind KEY PIPELINE_ID --target TARGET
"""


@dataclass
class Bundle:
    """The files of an exported bundle, and notes for the user."""

    targets: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def build_bundle(registries: Sequence[Registry], earlier: Earlier) -> Bundle:
    """Takes one valid registry per Databricks target."""
    bundle = Bundle()
    exported = {key_of(r.project.target_name): (r.project, _exported(r, bundle.notes)) for r in registries}
    exported = {name: (project, pipelines) for name, (project, pipelines) in exported.items() if pipelines}
    if not exported:
        raise ExportError("There is no pipeline to export.", "Take a group out of `observe_only`, or add a table.")
    if errors := [
        d for project, pipelines in exported.values() for p in pipelines.values() for d in refusals(project, p)
    ]:
        raise ProjectError(dict.fromkeys(errors))

    declared = registries[0].project.settings.targets.items()
    passed_over = {key_of(name) for name, target in declared if CAPABILITIES[target.backend].deploys_pipelines}
    if lost := sorted(
        passed_over.intersection(earlier.pipelines) - {key_of(r.project.target_name) for r in registries}
    ):
        cause = f"The folder's bundle also has the target {', '.join(lost)}, whose default schemas would be lost."
        raise ExportError(cause, "Export without --target, or to another --out.")

    targets = {}
    for name, (project, pipelines) in exported.items():
        notes: list[str] = []
        resources = {}
        for key, pipeline in pipelines.items():
            deployment, folder = first_deployment(pipeline, project.pipeline_prefix), f"src/{name}/{key}"
            bundle.files |= {f"{folder}/{file}": content for file, content in artifact.files(deployment).items()}
            identity = _identity(key, pipeline, earlier.pipelines.get(name, {}).get(key, {}), notes)
            resources[key] = pipeline_spec.merged(identity, {}, deployment, folder) | _KEEP_TABLES
            if pipeline.id:
                notes.append(
                    f"{key} exists already, and a deployment replaces all its settings. Give it its present name, "
                    f"catalog and schema in {FILE_NAME} and its compute in sdp.yml, then run "
                    f"`databricks bundle deployment bind {key} {quote(pipeline.id)} --target {name}`."
                )
        others = [f"src/{other}/**" for other in exported if other != name]
        targets[name] = {
            **({"default": True} if project.settings.default_target == project.target_name else {}),
            "workspace": _workspace(project),
            # The CLI skips what git ignores, unless it is included here.
            "sync": {"include": [f"src/{name}/**"], **({"exclude": others} if others else {})},
            "resources": {"pipelines": resources, "jobs": jobs(project, pipelines, notes)},
        }
        bundle.notes += [f"Target {name}: {note}" for note in notes]

    # Not the project folder's name, which differs between checkouts. Two projects under one name delete each other.
    first_group = min(pipeline.group for _, pipelines in exported.values() for pipeline in pipelines.values())
    document = {
        "bundle": {"name": earlier.name or f"sdp-{key_of(first_group)}", "databricks_cli_version": _CLI_VERSION},
        "include": ["resources/*.yml"],
        "targets": targets,
    }
    bundle.targets = list(targets)
    bundle.files[FILE_NAME] = (_HEADER + bundle_text.dumps(document)).encode()
    bundle.notes += [*_departed(earlier, targets), _left_behind(registries[0].project)]
    return bundle


def _exported(registry: Registry, notes: list[str]) -> dict[str, LakeflowPipeline]:
    if watched := sorted({pipeline.group for pipeline in registry.lakeflow if pipeline.observe_only}):
        notes.append(
            f"Target {key_of(registry.project.target_name)}: These groups are `observe_only`, so the bundle neither "
            f"deploys nor runs them: {', '.join(watched)}."
        )
    ours = {pipeline_key(pipeline): pipeline for pipeline in registry.lakeflow if not pipeline.observe_only}
    return {key: without_local_places(ours[key]) for key in sorted(ours)}


def _identity(key: str, pipeline: LakeflowPipeline, earlier: Mapping[str, str], notes: list[str]) -> dict[str, Any]:
    """Named flows, and so their checkpoints, may be qualified by the default schema. It stays while they may."""
    fresh = pipeline_spec.new_spec(pipeline)
    if pipeline.id or not earlier:
        return fresh | dict(earlier)
    if earlier.get("catalog") in {dataset.name.partition(".")[0] for dataset in pipeline.datasets}:
        return fresh | dict(earlier) | {"name": fresh["name"]}
    notes.append(
        f"{key} has no table left in {earlier.get('catalog')}, so its default schema is now "
        f"{fresh['catalog']}.{fresh['schema']}."
    )
    return fresh


def _workspace(project: Project) -> dict[str, str]:
    """Deployments with their own `pipeline_prefix` are separate, so they must not share the bundle's state."""
    root = escaped((project.workspace_folder or "~").rstrip("/"))
    suffix = f"-{project.pipeline_prefix}" if project.target.pipeline_prefix else ""
    root_path = Substituted(f"{root}/.bundle/${{bundle.name}}/${{bundle.target}}{suffix}")
    given = {"host": project.host, "profile": project.profile, "root_path": root_path}
    return {name: value for name, value in given.items() if value}


def _departed(earlier: Earlier, targets: Mapping[str, Any]) -> Iterator[str]:
    for name, pipelines in earlier.pipelines.items():
        if name not in targets:
            yield f"The target {name} is no longer in the bundle. What it has deployed stays in the workspace."
        elif gone := sorted(pipelines.keys() - targets[name]["resources"]["pipelines"].keys()):
            yield (
                f"Target {name}: The next `databricks bundle deploy` deletes the pipelines {', '.join(gone)}. To keep "
                f"one, or to move its tables, first run `databricks bundle deployment unbind KEY --target {name}` "
                "in the earlier export."
            )


def _left_behind(project: Project) -> str:
    settings, groups = project.settings, project.settings.groups.values()
    used = {
        "tolerances": settings.tolerances,
        "freshness": any(group.freshness for group in groups),
        "owners": any(group.owners for group in groups),
        "the DataflowSpec assets": settings.dataflowspec.asset,
    }
    names = ", ".join([*(name for name, is_used in used.items() if is_used), "asset checks", "sensors"])
    return f"A bundle does not carry {names}, or the guard that holds back an edit which needs a full refresh."
