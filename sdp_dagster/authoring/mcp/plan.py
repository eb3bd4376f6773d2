"""The version that the MCP server holds a project against, found without leaving its root."""

from contextlib import closing

from sdp_dagster.authoring.mcp.root import Commit, Root, ToolRefusal
from sdp_dagster.backends import applied_version
from sdp_dagster.changes.git import GitError, GitFileSystem
from sdp_dagster.changes.plan import ProjectVersion
from sdp_dagster.errors import EngineError
from sdp_dagster.project.project import Project
from sdp_dagster.project.registry import Registry, read_project

_ASK_FOR_FILES = "Pass `against`: a git ref such as HEAD, or the path of another copy of the project."


def old_version(root: Root, registry: Registry, against: str | None) -> tuple[ProjectVersion, list[str]]:
    """With notes."""
    project = registry.project
    if against is None:
        return _applied(root, registry), []
    old = _read(root, project, against)
    if old is None:
        return ProjectVersion({}), [f"{against} has no onboarding file here, so every table counts as added."]
    errors = old.errors
    if any(error.code == "unknown-target" for error in errors):
        return ProjectVersion({}), [f"{against} has no target {project.target_name}, so every table counts as added."]
    if errors:
        raise ToolRefusal(f"The files of {against} have errors, so name another version. The first:\n{errors[0]}")
    return ProjectVersion.of(old), []


def _read(root: Root, project: Project, against: str) -> Registry | None:
    try:
        with closing(GitFileSystem(project.path, against)) as git:
            file_system = Commit(root.folder, git)
            old = read_project(project.path, project.overrides, file_system)
            return (
                old
                if any(map(file_system.kind, old.project.all_files)) or not old.project.settings_file.readable
                else None
            )
    except (GitError, ValueError):
        # Git's own words would tell which files it has outside the root.
        path = root.path(against)
    if not against or not root.kind(path):
        raise ToolRefusal(f"{against!r} is neither a path nor a git commit here. {_ASK_FOR_FILES}")
    old = read_project(path, project.overrides, root)
    if not old.project.all_files:
        raise ToolRefusal(f"{against} holds no onboarding file. {_ASK_FOR_FILES}")
    return old


def _applied(root: Root, registry: Registry) -> ProjectVersion:
    warehouse = registry.project.warehouse
    if not registry.project.capabilities.uses_warehouse or isinstance(warehouse, str):
        raise ToolRefusal(f"This target's applied specs are remote, and the server calls nothing. {_ASK_FOR_FILES}")
    records = ("_sdp/format.json", "_sdp/tables/*/*/state.json", "_sdp/tables/*/*/*/state.json")
    if not all(root.holds(warehouse / name) for pattern in records for name in root.glob(warehouse, pattern)):
        raise ToolRefusal(f"The warehouse leads outside the root folder. {_ASK_FOR_FILES}")
    try:
        return applied_version(registry)
    except (EngineError, OSError) as error:
        raise ToolRefusal(str(error)) from None
