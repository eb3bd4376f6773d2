"""The version of a project that `--against` names."""

from contextlib import closing, suppress
from pathlib import Path

from sdp_dagster.changes.git import GitError, GitFileSystem
from sdp_dagster.changes.plan import ProjectVersion
from sdp_dagster.project.project import Project
from sdp_dagster.project.registry import Registry, read_project

_COMMITS_SEARCHED = 10


class UnknownVersion(Exception):
    """`--against` names neither a path nor a commit."""


class BrokenVersion(Exception):
    """The earlier version of the project has errors."""


def earlier_version(project: Project, against: str) -> tuple[ProjectVersion, list[str]]:
    """With notes. A branch may share its name with a folder, and ./name is the folder."""
    try:
        old = _at_commit(project, against)
    except GitError as error:
        if not against or not Path(against).exists():
            cause = f"{against!r} is neither a path nor a git commit here ({error})."
            raise UnknownVersion(f"{cause} A shallow clone may lack it.") from None
        old = read_project(Path(against), project.overrides)
        if not old.project.all_files:
            raise UnknownVersion(f"{against} holds no onboarding file.") from None
    if old is None:
        return ProjectVersion({}), [f"{against} has no onboarding file here, so every table counts as added."]
    if old.valid:
        return ProjectVersion.of(old), []
    errors = old.errors
    if "unknown-target" in (error.code for error in errors):
        return ProjectVersion({}), [f"{against} has no target {project.target_name}, so every table counts as added."]
    # The change that mends a broken branch is held against what was last deployed from it.
    with suppress(GitError):
        for ref in (f"{against}~{steps}" for steps in range(1, _COMMITS_SEARCHED + 1)):
            if (older := _at_commit(project, ref)) and older.valid:
                return ProjectVersion.of(older), [f"The files of {against} have errors, so this plan is against {ref}."]
    # What could not be read would count as added, and a gate would let its edits through.
    raise BrokenVersion(f"There is no plan, because the files of {against} have errors. The first:\n{errors[0]}")


def _at_commit(project: Project, ref: str) -> Registry | None:
    with closing(GitFileSystem(project.path, ref)) as file_system:
        old = read_project(file_system.earlier_place(project.path, project.all_files), project.overrides, file_system)
        return (
            old if any(map(file_system.kind, old.project.all_files)) or not old.project.settings_file.readable else None
        )
