"""Assets, checks, jobs, schedules and sensors from a registry."""

import os
from typing import TYPE_CHECKING

import dagster as dg

from sdp_dagster.assets.dataflowspec import dataflowspec_assets
from sdp_dagster.assets.graph import AssetGraph
from sdp_dagster.assets.groups import RESOURCES, group_assets
from sdp_dagster.assets.loaded import LoadedProject
from sdp_dagster.assets.repairs import repair_jobs, vacuum_schedule
from sdp_dagster.assets.sensors.new_files import file_sensor
from sdp_dagster.assets.sensors.onboarding import onboarding_sensor
from sdp_dagster.assets.sensors.standing_checks import standing_sensor
from sdp_dagster.assets.sensors.updates import update_sensor
from sdp_dagster.assets.translator import SdpTranslator
from sdp_dagster.backends.base import Progress
from sdp_dagster.project.garbage_collection import collecting_rarely
from sdp_dagster.project.names import group_name
from sdp_dagster.project.registry import Registry, load_registry
from sdp_dagster.project.settings.models import Scheduled

if TYPE_CHECKING:
    from dagster_databricks import DatabricksClientResource


@collecting_rarely()
def build_definitions(
    project: Registry | str | os.PathLike[str],
    *,
    translator: SdpTranslator | None = None,
    prefix: str = "",
    executor: dg.ExecutorDefinition | None = dg.in_process_executor,
    databricks: "DatabricksClientResource | None" = None,
) -> dg.Definitions:
    """The Dagster definitions of a registry, or of the project at a path.

    `prefix` starts the names of jobs, steps and file sources, for a code location with several
    projects. The default `executor` lets one JVM serve a run; None leaves it to the code location.
    Without `databricks`, a Databricks target signs in by the standard variables or profile.
    """
    registry = project if isinstance(project, Registry) else load_registry(project)
    graph = AssetGraph(registry, translator or SdpTranslator(), prefix)
    loaded = LoadedProject(registry, graph, prefix, databricks)
    settings = registry.project.settings

    jobs, schedules = [], []

    def add_job(name: str, description: str, owner: Scheduled | None) -> None:
        selection = dg.AssetSelection.assets(*(graph.keys[table.name] for table in loaded.jobs[name]))
        job = dg.define_asset_job(
            name, selection, description=description, executor_def=executor or dg.in_process_executor
        )
        jobs.append(job)
        if owner and owner.schedule:
            schedules.append(
                dg.ScheduleDefinition(job=job, cron_schedule=owner.schedule, execution_timezone=settings.timezone)
            )

    for group in (pipeline.group for pipeline in registry.pipelines):
        add_job(loaded.group_job(group), f"Every table of the group {group_name(group)}.", settings.groups.get(group))
    for layer in dict.fromkeys(table.layer for table in registry.tables.values()):
        add_job(loaded.layer_job(layer), f"Every {layer} table.", getattr(settings.layers, layer))
    repairs = repair_jobs(loaded) if registry.tables else {}
    schedules += [vacuum_schedule(loaded, repairs["vacuum"])] if "vacuum" in repairs else []
    sensors = (onboarding_sensor, file_sensor, standing_sensor, *([update_sensor] if registry.lakeflow else []))
    return dg.Definitions(
        assets=[*group_assets(loaded, Progress()), *dataflowspec_assets(loaded), *graph.externals],
        jobs=[*jobs, *repairs.values()],
        schedules=schedules,
        sensors=[sensor(loaded) for sensor in sensors],
        resources=RESOURCES,
        executor=executor,
    )
