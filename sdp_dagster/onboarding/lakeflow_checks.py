"""What a project needs in order to run on Databricks, beyond what it needs on Spark."""

import re
from collections.abc import Sequence

from sdp_dagster.onboarding.diagnostics import Diagnostics, quoted, shown
from sdp_dagster.onboarding.lakeflow import LakeflowPipeline
from sdp_dagster.onboarding.paths import is_on_databricks
from sdp_dagster.onboarding.pipeline_settings import CREDENTIAL
from sdp_dagster.onboarding.project import Project
from sdp_runtime.lakeflow.dataset import Dataset
from sdp_runtime.spec import Flow, Location


def check_lakeflow(project: Project, pipelines: Sequence[LakeflowPipeline], diagnostics: Diagnostics) -> None:
    by_name: dict[str, Dataset] = {}
    by_id: dict[str, LakeflowPipeline] = {}
    for pipeline in pipelines:
        if pipeline.id and by_id.setdefault(pipeline.id, pipeline) is not pipeline:
            message = f"The pipeline {pipeline.id} is named for more than one group or layer."
            at = project.target_at("pipeline_ids", pipeline.group)
            diagnostics.error("duplicate-id", at, message, "For one pipeline with both layers, use combined mode.")
        _check_names(pipeline, diagnostics)
        for dataset in pipeline.datasets:
            table = dataset.table
            if (first := by_name.setdefault(dataset.name, dataset)) is not dataset:
                message = f"With the target's catalog, {dataset.name} is also defined at {shown(first.table.origin)}."
                diagnostics.error("duplicate-target", table.origin, message, "Rename one.")
            _check_catalogs(project, dataset, diagnostics)
            if table.path:
                message = "Unity Catalog chooses where a table lies, so `*_table_path_{env}` is not used on Databricks."
                diagnostics.note("no-effect", table.origin, message)
            for flow in table.flows:
                _check_flow(flow, diagnostics)


def _check_catalogs(project: Project, dataset: Dataset, diagnostics: Diagnostics) -> None:
    table = dataset.table
    if dataset.name.startswith("hive_metastore."):
        message = f"{dataset.name} is in the Hive metastore, and pipelines publish only to Unity Catalog here."
        diagnostics.error("not-supported", table.origin, message, "Give it a catalog of Unity Catalog.")
    if any(name.count(".") < 2 for name in (dataset.name, *dataset.upstream)):
        diagnostics.error(
            "missing-field",
            project.target_at("catalog"),
            "Databricks needs a catalog for every table, and the files name tables without one.",
            f"Set `catalog` in the target {project.target_name} of sdp.yml.",
        )


def _check_flow(flow: Flow, diagnostics: Diagnostics) -> None:
    source = flow.source
    if source.path and not source.table and not is_on_databricks(source.path.resolved):
        diagnostics.warning(
            "local-path",
            source.origin,
            f"{quoted(source.path.written)} is a folder of this machine, which Databricks cannot read.",
            "Point it at a volume or at cloud storage, with `paths` in sdp.yml or --map FROM=TO.",
        )
    for key in filter(lambda key: CREDENTIAL.match(key.lower()), source.options):
        diagnostics.error(
            "security-field",
            source.origin,
            f"The option {quoted(key)} holds a credential, which would be uploaded with the specs.",
            "Write {{secrets/SCOPE/KEY}} as its value."
            if key.lower().startswith("cloudfiles.")
            else "Use an external location, or a secret reference in the pipeline's `configuration`.",
        )
    if flow.cdc and flow.cdc.where:
        message = "Lakeflow's AUTO CDC takes no `where`. It filters nothing, so the rows are the same without it."
        diagnostics.note("no-effect", flow.cdc.origin, message)


def _check_names(pipeline: LakeflowPipeline, diagnostics: Diagnostics) -> None:
    """Flows and views share one pipeline, where Spark keeps them per table."""
    seen: dict[tuple[str, str], tuple[str, Location]] = {}
    for dataset in pipeline.datasets:
        for flow in dataset.table.flows:
            name = dataset.flow_name(flow)
            if name and re.search(r"[.`]", name):
                message = f"Lakeflow takes no dot or backtick in the flow name {quoted(name)}."
                diagnostics.error("bad-name", flow.origin, message, "Rename it.")
            claims = [("flow", f"{dataset.name.rpartition('.')[0]}.{name}" if name else dataset.name)]
            claims += [("flow", name)] if name else []
            claims += [] if dataset.table.quarantine_of else [("view", dataset.view_name(flow))]
            for kind, claim in claims:
                mine = (dataset.name, flow.origin)
                if (other := seen.setdefault((kind, claim.lower()), mine)) != mine:
                    message = (
                        f"The pipeline {pipeline.name} would have the {kind} {quoted(claim)} "
                        f"for both {dataset.name} and {other[0]} ({shown(other[1])})."
                    )
                    diagnostics.error("duplicate-name", flow.origin, message, "Rename the one that has not run yet.")
                    break
