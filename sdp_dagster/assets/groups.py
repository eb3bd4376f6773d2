"""The assets of each group, and the settings of a run."""

import warnings
from collections.abc import Iterator
from typing import Any

import dagster as dg
from pydantic import Field

from sdp_dagster.assets.checks.own_checks import own_check_specs
from sdp_dagster.assets.checks.rules import check_spec
from sdp_dagster.assets.inputs import TableInputs
from sdp_dagster.assets.loaded import LoadedProject
from sdp_dagster.assets.runs.step import GroupStep
from sdp_dagster.backends.base import Progress
from sdp_dagster.project.names import group_name
from sdp_runtime.spec import Pipeline, Table


# A resource and not op config, so that one switch in the launchpad covers every group.
class RunSettings(dg.ConfigurableResource[Any]):
    """Settings for all tables of this run."""

    full_refresh: bool = Field(default=False, description="Empty the selected tables and read their sources again.")
    strict: bool = Field(default=False, description="Fail a table, before it writes, on a warning about its files.")


# One object, because Dagster merges two projects' definitions only if their resources are the same.
RESOURCES = {"sdp": RunSettings()}


def step_name(group: str) -> str:
    return f"refresh_{group_name(group)}"


def group_assets(loaded: LoadedProject, observer: Progress) -> list[dg.AssetsDefinition]:
    """One step for each group, with all its tables and checks."""
    graph = loaded.graph
    # On the assets, so that it follows them into whatever definitions a user puts them in.
    inputs = {graph.io_manager_key: dg.IOManagerDefinition.hardcoded_io_manager(TableInputs(loaded))}

    def check_specs(table: Table) -> list[dg.AssetCheckSpec]:
        key = graph.keys[table.name]
        return [*(check_spec(key, rule) for rule in table.checks), *own_check_specs(loaded.registry, table, key)]

    def define(pipeline: Pipeline) -> dg.AssetsDefinition:
        @dg.multi_asset(
            name=loaded.prefix + step_name(pipeline.group),
            specs=[graph.specs[table.name] for table in pipeline.tables],
            check_specs=[spec for table in pipeline.tables for spec in check_specs(table)],
            can_subset=True,
            pool=loaded.pool,
            resource_defs=inputs,
            required_resource_keys=set(RESOURCES),
        )
        def refresh(context: dg.AssetExecutionContext) -> Iterator[Any]:
            sdp: RunSettings = context.resources.sdp
            yield from GroupStep(context, loaded, pipeline.group, observer, sdp.strict).run(pipeline, sdp.full_refresh)

        return refresh

    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return [define(pipeline) for pipeline in loaded.registry.pipelines]
