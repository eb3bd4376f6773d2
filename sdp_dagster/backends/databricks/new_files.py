"""Tells from a volume's listing that files have arrived. Auto Loader's own record cannot be read."""

import json
from collections.abc import Iterator

from sdp_dagster.backends.data_files import DataFile, chosen_files, is_hidden
from sdp_dagster.backends.databricks.client.workspace import Workspace
from sdp_dagster.errors import EngineError
from sdp_dagster.project.settings.paths import fetchable
from sdp_runtime.spec import Flow, Table
from sdp_runtime.spec.places import split_pattern


def new_files(workspace: Workspace, table: Table, flow: Flow, mark: str | None) -> str | None:
    """The mark is the newest file's time and how many share it, which clearing out old files does not raise."""
    path = flow.source.path
    assert path is not None
    folder = fetchable(split_pattern(path.written, path.resolved)[0])
    if not folder or not folder.startswith("/Volumes/"):
        raise EngineError(f"{path.resolved} is not watched: only volumes can be listed.", "Give it a schedule.")
    times = [file.modified_ms for file in chosen_files(flow.source, table.session.timezone, _walk(workspace, folder))]
    newest = [max(times), times.count(max(times))] if times else []
    return json.dumps(newest) if newest > json.loads(mark or "[]") else None


def _walk(workspace: Workspace, root: str) -> Iterator[DataFile]:
    pending = [root]
    while pending:
        for entry in workspace.folder(pending.pop()):
            path = entry["path"].rstrip("/")
            if not entry.get("is_directory"):
                yield DataFile(path.removeprefix(f"{root}/"), path, entry.get("file_size", 0), entry["last_modified"])
            elif not is_hidden(path.rpartition("/")[2]):
                pending.append(path)
