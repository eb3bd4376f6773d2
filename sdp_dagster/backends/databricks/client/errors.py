"""Why a call to the workspace failed."""

from sdp_dagster.errors import EngineError


class WorkspaceError(EngineError):
    pass


class Missing(WorkspaceError):
    pass


class Denied(WorkspaceError):
    pass


class Conflict(WorkspaceError):
    pass


class Throttled(WorkspaceError):
    """The workspace did not act on it."""


class Unanswered(WorkspaceError):
    """The workspace may or may not have acted on it."""


class Overtaken(Exception):
    """Something got in between a look at a pipeline and the step that relied on it."""
