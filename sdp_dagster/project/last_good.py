"""Keeps the files of the last valid project, so that a broken edit does not take the code location down."""

import logging
import os
import uuid
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from sdp_dagster.project.documents.file_systems import Recording
from sdp_dagster.project.project import Project
from sdp_runtime.spec.hashing import digest

# Set by `sdp-dagster dev` and `make dev`.
SWITCH = "SDP_KEEP_LAST_GOOD"


def is_wanted(project: Project) -> bool:
    return project.settings.keep_last_good or os.environ.get(SWITCH) == "1"


def remember(project: Project) -> None:
    file = _file(project)
    if not is_wanted(project):
        # It would bring back files of a time when the setting was on. The switch has a copy of its own.
        with suppress(OSError):
            file.unlink()
        return
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_name(f".{uuid.uuid4().hex}")
        partial.write_text(project.file_system.dumps())
        partial.replace(file)
    except OSError as error:
        logging.getLogger(__name__).warning("The last good files cannot be kept in %s: %s", file, error.strerror)


def recall(project: Project) -> Recording | None:
    try:
        return Recording.loads(_file(project).read_text())
    except (OSError, ValueError):
        return None


def _file(project: Project) -> Path:
    # By the path as given, since a broken sdp.yml can change which folder counts as the project's.
    home = project.path.parent if project.path.suffix and not project.path.is_dir() else project.path
    return (
        home
        / ".sdp"
        / "last_good"
        / f"{digest([str(project.path), asdict(project.overrides), os.environ.get(SWITCH) == '1'])}.json"
    )
