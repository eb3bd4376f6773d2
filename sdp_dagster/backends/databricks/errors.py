"""Why a call to the workspace failed."""

from sdp_runtime.engine.errors import EngineError


class WorkspaceError(EngineError):
    pass


class Missing(WorkspaceError):
    pass


class Denied(WorkspaceError):
    pass


class Conflict(WorkspaceError):
    pass


class Unanswered(WorkspaceError):
    """The workspace may or may not have acted on it."""
