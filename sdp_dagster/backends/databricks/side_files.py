"""Copies side files from the workspace, so that loading a project needs none."""

from collections.abc import Iterator
from pathlib import Path

from sdp_dagster.backends.databricks.client.connection import connect
from sdp_dagster.backends.databricks.client.errors import Denied, Missing
from sdp_dagster.project.project import Project


def fetch(project: Project) -> Iterator[tuple[str, Path, str | None]]:
    """Each file, its copy, and what went wrong. A file that cannot be read keeps its last copy."""
    workspace = connect(project, None)
    workspace.greet()
    for remote, copy in project.remote_side_files.items():
        try:
            content = workspace.download(remote)
            copy.parent.mkdir(parents=True, exist_ok=True)
            partial = copy.with_name(f".{copy.name}.partial")
            partial.write_bytes(content)
            partial.replace(copy)
        except (Missing, Denied) as error:
            yield remote, copy, str(error)
        except OSError as error:
            yield remote, copy, f"Cannot write {copy}: {error.strerror}."
        else:
            yield remote, copy, None
