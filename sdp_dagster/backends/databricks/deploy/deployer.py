"""Brings a pipeline in the workspace up to date with the files."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from sdp_dagster.backends.databricks.client.errors import Overtaken, WorkspaceError
from sdp_dagster.backends.databricks.client.workspace import Workspace
from sdp_dagster.backends.databricks.deploy import artifact, pipeline_spec
from sdp_dagster.backends.databricks.deploy.adoption import check_adoption
from sdp_dagster.backends.databricks.deploy.directory import Directory, Remote
from sdp_dagster.backends.databricks.deploy.ownership import Move, Ownership
from sdp_dagster.backends.databricks.deploy.pipeline_spec import Spec
from sdp_dagster.backends.databricks.deploy.revision import Revision, first_deployment, revise, without
from sdp_dagster.changes.guard import Guard
from sdp_dagster.errors import FULL_REFRESH, EngineError
from sdp_dagster.project.lakeflow_pipelines import LakeflowPipeline
from sdp_dagster.project.registry import Registry
from sdp_dagster.project.settings.pipelines import DROP_INACTIVE
from sdp_runtime.lakeflow.deployment import Deployment

_ATTEMPTS = 5
Purpose = Literal["deploy", "run", "dry run"]


@dataclass(frozen=True)
class Deployed:
    """A pipeline after it was brought up to date."""

    id: str
    status: Literal["created", "updated", "unchanged"]
    spec: Spec
    # The spec that it had, if it was there.
    before: Spec | None
    revision: Revision
    moves: list[Move]


class Deployer:
    """Creates and updates the pipelines of a project."""

    def __init__(self, registry: Registry, workspace: Workspace, directory: Directory) -> None:
        self._registry = registry
        self._project = registry.project
        self._workspace = workspace
        self._directory = directory
        self._guard = Guard(registry)
        self._ownership = Ownership(workspace, directory)

    def deploy(self, wanted: LakeflowPipeline, purpose: Purpose, resetting: Collection[str] = ()) -> Deployed:
        """`resetting` are the tables about to get a full refresh."""
        first = self._directory.find(wanted)
        for _ in range(_ATTEMPTS):
            try:
                id, spec, revision, moves = self._attempt(wanted, purpose, resetting)
            except Overtaken:
                continue
            changed = first and pipeline_spec.differs(first.spec, spec)
            status: Literal["created", "updated", "unchanged"] = (
                "updated" if changed else "unchanged" if first else "created"
            )
            return Deployed(id, status, spec, first.spec if first else None, revision, moves)
        raise WorkspaceError(f"Someone else keeps editing the pipeline {wanted.name}.", "Try again later.")

    def survey(self) -> None:
        """Notes who defines which table, before `deploy` takes any out."""
        self._ownership.survey()

    def release(self, wanted: LakeflowPipeline, deployed: Deployed) -> list[str]:
        """Takes this pipeline's tables out of our other pipelines, where a change of mode or group left them."""
        ours, notes = {dataset.name for dataset in wanted.datasets}, list[str]()
        spared = {deployed.id, *(self._directory.id_of(p) for p in self._registry.lakeflow if p.observe_only)}
        siblings = self._directory.siblings(move.source_id for move in deployed.moves)
        for remote in [remote for remote in siblings if remote.id not in spared]:
            assert remote.deployment is not None
            if names := [dataset.name for dataset in remote.deployment.datasets if dataset.name in ours]:
                fresh = first_deployment(wanted, self._project.pipeline_prefix)
                try:
                    self._write(remote, remote.spec, without(remote.deployment, names, fresh))
                except Overtaken:
                    return notes + self.release(wanted, deployed)
                notes.append(f"Taken out of {remote.label}, with their data kept: {', '.join(names)}.")
        return notes

    def refreshed(self, id: str, names: Collection[str]) -> None:
        """Records that the full refresh for which these tables were deployed has been done."""
        for _ in range(_ATTEMPTS):
            self._directory.forget(id)
            remote = self._directory.get(id)
            if self._try_replace(remote, pipeline_spec.with_pending(remote.spec, remove=names)):
                return

    def restore(self, deployed: Deployed) -> None:
        """Undoes a deployment, unless a later one has come."""
        for _ in range(_ATTEMPTS if deployed.before and deployed.status == "updated" else 0):
            self._directory.forget(deployed.id)
            remote = self._directory.get(deployed.id)
            overtaken = pipeline_spec.deployed_folder(remote.spec) != pipeline_spec.deployed_folder(deployed.spec)
            if overtaken or self._try_replace(remote, deployed.before or {}):
                return

    def _attempt(
        self, wanted: LakeflowPipeline, purpose: Purpose, resetting: Collection[str]
    ) -> tuple[str, Spec, Revision, list[Move]]:
        remote = self._directory.find(wanted)
        notes = self._check(remote, wanted) if remote else []
        applied = remote.deployment if remote else None
        known = {dataset.name for dataset in applied.datasets} if applied else set()
        moves = self._ownership.moves(
            [d for d in wanted.datasets if d.name not in known], remote.id if remote else None
        )
        # One file of a larger project does not show which tables the others have.
        whole = not (self._project.single_file and self._project.settings_file.path)
        revision = revise(
            applied,
            wanted,
            self._project.pipeline_prefix,
            self._guard,
            goes_back=purpose != "run",
            removes=purpose == "deploy" and whole,
            resetting=resetting,
            left_out={move.table for move in moves},
        )
        revision.adoption = notes
        current = pipeline_spec.with_pending(remote.spec if remote else pipeline_spec.new_spec(wanted), revision.resets)
        for name in {d.owner for d in wanted.datasets if pipeline_spec.is_pending(current, d.owner)} - set(resetting):
            revision.blocked[name] = f"It was deployed for a full refresh that did not finish. Run {FULL_REFRESH}."
        id, spec = self._write(remote, current, revision.deployment)
        return id, spec, revision, moves

    def _check(self, remote: Remote, wanted: LakeflowPipeline) -> list[str]:
        if remote.spec.get("continuous"):
            raise EngineError(
                f"The pipeline {remote.label} is continuous, so its updates never finish.", "Set it to triggered."
            )
        theirs = {dataset.name for dataset in remote.deployment.datasets} if remote.deployment else None
        ours = {dataset.name for pipeline in self._registry.lakeflow for dataset in pipeline.datasets}
        foreign = pipeline_spec.deployed_folder(remote.spec) is None or (theirs and theirs.isdisjoint(ours))
        if foreign and not wanted.id:
            raise EngineError(
                f"The pipeline {remote.label} has our name, and runs other code or none of this project's tables.",
                "To take it over, name its id under `pipeline_ids`. Otherwise set another `pipeline_prefix`.",
            )
        return [] if remote.deployment else check_adoption(self._workspace, remote, wanted)

    def _write(self, remote: Remote | None, current: Spec, deployment: Deployment) -> tuple[str, Spec]:
        applied = remote.deployment if remote else None
        removed = {d.name for d in applied.datasets} - {d.name for d in deployment.datasets} if applied else ()
        if remote and removed and str(current.get("configuration", {}).get(DROP_INACTIVE)).lower() == "true":
            raise EngineError(
                f"The pipeline {remote.label} sets {DROP_INACTIVE}, so it would drop {', '.join(sorted(removed))}.",
                "Remove that setting from the pipeline.",
            )
        # Where it is, if it is unchanged: two users have two homes, and must not take turns.
        folder = pipeline_spec.deployed_folder(current) if deployment is applied else None
        spec = pipeline_spec.merged(
            current, applied.settings if applied else {}, deployment, folder or self._upload(deployment)
        )
        if remote is None:
            return self._create(spec), spec
        if not self._try_replace(remote, spec):
            raise Overtaken
        return remote.id, spec

    def _create(self, spec: Spec) -> str:
        try:
            return self._workspace.create_pipeline(spec)
        except WorkspaceError:
            if any(status["name"] == spec["name"] for status in self._workspace.pipelines(spec["name"])):
                raise Overtaken from None
            raise
        finally:
            self._directory.forget(None)

    def _try_replace(self, remote: Remote, spec: Spec) -> bool:
        if not pipeline_spec.differs(remote.spec, spec):
            return True
        self._directory.forget(remote.id)
        try:
            self._workspace.replace_pipeline(remote.id, spec, remote.last_modified)
        except WorkspaceError:
            # The error code of a stale edit is not documented.
            if self._directory.get(remote.id).last_modified == remote.last_modified:
                raise
            return False
        return True

    def _upload(self, deployment: Deployment) -> str:
        files = artifact.files(deployment)
        folder = artifact.folder(self._project, files)
        if folder.startswith("~"):
            folder = self._workspace.home + folder[1:]
        for parent in sorted({f"{folder}/{name}".rpartition("/")[0] for name in files}):
            self._workspace.make_folder(parent)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: self._workspace.upload(f"{folder}/{name}", files[name]), files))
        return folder
