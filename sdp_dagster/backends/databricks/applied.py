"""The specs that a target's pipelines are deployed with."""

from sdp_dagster.backends.databricks.directory import Directory
from sdp_dagster.changes.plan import Version
from sdp_dagster.onboarding.registry import Registry
from sdp_runtime.lakeflow.dataset import Dataset
from sdp_runtime.spec import Mode, Table


def applied_version(registry: Registry, directory: Directory) -> Version:
    tables: dict[str, Table] = {}
    modes: dict[str, Mode] = {}
    wanted = {d.name for pipeline in registry.lakeflow for d in pipeline.datasets}
    catalogs = {name.partition(".")[0] for name in wanted}
    for deployment in (remote.deployment for remote in directory.siblings() if remote.deployment):
        # Another project may share the prefix.
        for dataset in (d for d in deployment.datasets if d.name.partition(".")[0] in catalogs):
            name = dataset.table.name if Dataset(dataset.table, registry.project.catalog) == dataset else dataset.name
            tables[name] = dataset.table
            modes[name] = "combined" if deployment.settings["tags"]["sdp_layer"] == "combined" else "split"
    return Version(tables, modes=modes, rewritten=True)
