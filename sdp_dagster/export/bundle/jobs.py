"""The jobs of a bundle's target: one for all pipelines, and one for each schedule."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from math import ceil
from typing import Any, get_args

from sdp_dagster.export.bundle.schedule import NoQuartzForm, quartz
from sdp_dagster.export.bundle.text import Substituted, key_of
from sdp_dagster.project.lakeflow_pipelines import LakeflowPipeline
from sdp_dagster.project.names import group_name
from sdp_dagster.project.project import Project
from sdp_runtime.spec import Layer

MAX_TASKS = 1000
_LAYERS = get_args(Layer)
# By resource key.
Pipelines = Mapping[str, LakeflowPipeline]


def jobs(project: Project, pipelines: Pipelines, notes: list[str]) -> dict[str, Any]:
    parents = _parents(pipelines, notes)
    place = {key: number for number, key in enumerate(TopologicalSorter(parents).static_order())}
    found = {}
    for key, name, members, cron in _wanted(project, pipelines, notes):
        if len(members) > MAX_TASKS:
            notes.append(
                f"There is no job {key}, because a job takes at most {MAX_TASKS} pipelines. "
                "Run the groups' jobs, which do not wait for each other."
            )
            continue
        job: dict[str, Any] = {"name": f"{project.pipeline_prefix}-{name}", "max_concurrent_runs": 1}
        job["queue"] = {"enabled": True}
        try:
            if cron:
                when = {"quartz_cron_expression": quartz(cron), "timezone_id": project.settings.timezone}
                # As in Dagster, where a schedule starts stopped.
                job["schedule"] = when | {"pause_status": "PAUSED"}
        except NoQuartzForm as reason:
            notes.append(f'The job {key} has no schedule. Its cron expression is "{cron}", and {reason}.')
        job["tasks"] = [
            _task(project, member, [parent for parent in parents[member] if parent in members])
            for member in sorted(members, key=place.__getitem__)
        ]
        found[key] = job
    if paused := [key for key, job in found.items() if "schedule" in job]:
        notes.append(f"The schedules of these jobs are paused: {', '.join(paused)}.")
    return found


def _wanted(
    project: Project, pipelines: Pipelines, notes: list[str]
) -> Iterator[tuple[str, str, set[str], str | None]]:
    """Each job's key, name, pipelines and cron expression."""
    yield "refresh", "refresh", set(pipelines), None
    for group, keys in _by_group(pipelines).items():
        settings = project.settings.groups.get(group)
        cron = settings.schedule if settings else None
        if cron or len(pipelines) > MAX_TASKS:
            yield f"{key_of(group)}_group", f"group-{group_name(group)}", set(keys), cron
    for layer, scheduled in project.settings.layers:
        if not scheduled.schedule:
            continue
        having = {key: layers for key, pipeline in pipelines.items() if layer in (layers := _layers(pipeline))}
        if mixed := [key for key, layers in having.items() if len(layers) > 1]:
            notes.append(f"The schedule of the {layer} layer leaves out the combined pipelines {', '.join(mixed)}.")
        if members := having.keys() - mixed:
            yield f"{layer}_layer", f"layer-{layer}", members, scheduled.schedule


def _task(project: Project, key: str, parents: list[str]) -> dict[str, Any]:
    return {
        "task_key": key,
        **({"depends_on": [{"task_key": parent} for parent in parents]} if parents else {}),
        "pipeline_task": {"pipeline_id": Substituted(f"${{resources.pipelines.{key}.id}}")},
        "timeout_seconds": ceil(min(project.target.timeout_minutes * 60, 2**31 - 1)),
    }


def _parents(pipelines: Pipelines, notes: list[str]) -> dict[str, list[str]]:
    """A pipeline waits for those that it reads, and for its group's layer before it."""
    owners = {dataset.name: key for key, pipeline in pipelines.items() for dataset in pipeline.datasets}
    reads = {
        key: {owners[name] for dataset in pipeline.datasets for name in dataset.upstream if name in owners} - {key}
        for key, pipeline in pipelines.items()
    }
    rank = {key: min(map(_LAYERS.index, _layers(pipeline))) for key, pipeline in pipelines.items()}
    parents = {key: sorted(reads[key]) for key in pipelines}
    for keys in _by_group(pipelines).values():
        for earlier, later in pairwise(sorted(keys, key=rank.__getitem__)):
            parents[later] = sorted({*parents[later], earlier})
    # Tables form no circle, but pipelines can.
    while circle := _circle(parents):
        # Give up an edge that carries no rows, or else the one that runs most against the layers.
        parent, child = min(pairwise(circle), key=lambda e: (e[0] in reads[e[1]], rank[e[1]] - rank[e[0]], e))
        parents[child].remove(parent)
        if parent in reads[child]:
            notes.append(
                f"Pipelines read each other in a circle, so {child} does not wait for {parent}. It gets those rows "
                "one run late, and fails while a table that it reads is missing. To avoid that, put their tables "
                "into one group in combined mode."
            )
    return parents


def _circle(parents: Mapping[str, list[str]]) -> list[str]:
    """Each is a parent of the next, and the last is the first."""
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        return list(error.args[1])
    return []


def _by_group(pipelines: Pipelines) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key, pipeline in pipelines.items():
        groups[pipeline.group].append(key)
    return groups


def _layers(pipeline: LakeflowPipeline) -> set[Layer]:
    return {dataset.table.layer for dataset in pipeline.datasets}
