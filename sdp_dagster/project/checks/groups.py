"""Checks that the groups which `sdp.yml` names exist."""

from sdp_dagster.project.diagnostics import Diagnostics, closest, quoted
from sdp_dagster.project.project import Project


def check_groups(project: Project, groups: set[str], diagnostics: Diagnostics) -> None:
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
