"""Checks that a pipeline can take our code without losing a checkpoint or a table."""

from collections.abc import Iterator
from itertools import islice

from sdp_dagster.backends.databricks.client.workspace import Workspace
from sdp_dagster.backends.databricks.deploy.directory import Remote
from sdp_dagster.backends.databricks.updates.events import UpdateLog, plain
from sdp_dagster.errors import EngineError
from sdp_dagster.project.lakeflow_pipelines import LakeflowPipeline
from sdp_dagster.project.settings.pipelines import ANSI, TIMEZONE

_UPDATES_SEARCHED = 25
_UTC = ("utc", "etc/utc", "gmt", "etc/gmt", "z", "+00:00")


def check_adoption(workspace: Workspace, remote: Remote, wanted: LakeflowPipeline) -> list[str]:
    """Raises with every difference. Returns notes."""
    if remote.legacy:
        problems = ["It uses legacy publishing mode or the Hive metastore. Migrate it to default publishing mode."]
    else:
        problems = [*_session_differences(remote, wanted), *_flow_differences(workspace, remote, wanted)]
    if problems:
        raise EngineError(
            f"The pipeline {remote.label} cannot be adopted, and was not changed:"
            + "".join(f"\n  - {problem}" for problem in problems)
        )
    sources = [
        path for library in remote.spec.get("libraries", ()) for kind in library.values() for path in kind.values()
    ]
    notes = [f"Adopting {remote.label}, whose source code was: {', '.join(map(str, sources)) or 'none'}."]
    if not remote.has_run:
        notes.append("It has never run, so there were no flows to compare. Check that the id is the right one.")
    if _setting(remote, ANSI) is None:
        notes.append("It did not set ANSI mode, which is taken to have been off. Databricks does not document that.")
    if remote.spec.get("deployment", {}).get("kind") == "BUNDLE":
        notes.append("A bundle manages it. Unbind it there, or the bundle's next deployment undoes this one.")
    return notes


def _setting(remote: Remote, key: str) -> str | None:
    clusters = [c for c in remote.spec.get("clusters", ()) if c.get("label", "default") != "maintenance"]
    places = [remote.spec.get("configuration", {}), *(cluster.get("spark_conf", {}) for cluster in clusters)]
    return next((str(place[key]) for place in places if key in place), None)


def _session_differences(remote: Remote, wanted: LakeflowPipeline) -> Iterator[str]:
    for key, name, default in ((ANSI, "ansi", "false"), (TIMEZONE, "timezone", "UTC")):
        theirs, ours = _setting(remote, key) or default, wanted.settings["configuration"][key]
        if theirs.lower() != ours.lower() and not (theirs.lower() in _UTC and ours.lower() in _UTC):
            yield f"It runs with {key} = {theirs}, and the project with {ours}. Set `{name}: {theirs}` in sdp.yml."


def _flow_differences(workspace: Workspace, remote: Remote, wanted: LakeflowPipeline) -> Iterator[str]:
    ran = _last_flows(workspace, remote)
    if ran is None:
        yield "Its event log does not show which flows it ran. Run it once as it is."
        return
    ours = {d.name: {(d.flow_name(flow) or d.name).lower() for flow in d.table.flows} for d in wanted.datasets}
    default = [remote.spec["catalog"].lower(), remote.spec["schema"].lower()]

    def qualified(name: str) -> str:
        return ".".join([*default[: max(0, 2 - name.count("."))], name])

    for dataset in wanted.datasets:
        for sink in dataset.table.sinks:
            ours.setdefault(qualified(sink.name), set()).update(map(str.lower, dataset.sink_flows(sink)))
    orphans = set()
    for flow, output in sorted(ran.items()):
        table, short = qualified(output), flow.rpartition(".")[2]
        if table not in ours:
            orphans.add(output)
        elif not (short in ours[table] or (table in ours[table] and table in (flow, qualified(flow)))):
            yield (
                f"Its flow {flow} feeds {table}, which here has the flows {', '.join(sorted(ours[table]))}. "
                f"The checkpoint would be lost. Call the flow {short}."
            )
    for output in sorted(orphans):
        yield f"It writes {output}, which this group and layer do not define. Add its row, or check the catalog."


def _last_flows(workspace: Workspace, remote: Remote) -> dict[str, str] | None:
    """Flow to table or sink. Goes back to an update of all tables, since one of a few may not list the others."""
    flows: dict[str, str] = {}
    has_tried = is_whole = False
    for update in islice(workspace.updates(remote.id), _UPDATES_SEARCHED):
        if update.get("validate_only"):
            continue
        has_tried = True
        log = UpdateLog(update)
        log.add(workspace.events(remote.id, log.id))
        for name, definition in log.definitions().items():
            output = plain(definition.get("output_dataset") or definition.get("output_sink") or name)
            is_view = definition.get("flow_type") == "VIEW" or output in log.views() or output.endswith("_inputview")
            if not is_view:
                flows.setdefault(name, output)
        # One that failed in analysis lists only some of its flows.
        is_whole |= update.get("state") == "COMPLETED" or any(flow.status != "FAILED" for flow in log.flows().values())
        selective = update.get("refresh_selection") or update.get("full_refresh_selection")
        if flows and update.get("state") == "COMPLETED" and not selective:
            break
    return flows if (flows and is_whole) or not has_tried else None
