"""Why a call to the workspace failed."""

from sdp_dagster.errors import EngineError


class WorkspaceError(EngineError):
    """A request to the workspace failed."""


class Missing(WorkspaceError):
    """What the request names does not exist."""


class Denied(WorkspaceError):
    """The login is not allowed to do this."""


class Conflict(WorkspaceError):
    """The request clashes with something that exists or is running."""


class Throttled(WorkspaceError):
    """The workspace asked us to slow down, and did not act on the request."""


class Unanswered(WorkspaceError):
    """No answer came, so the workspace may or may not have acted on the request."""


class Overtaken(Exception):
    """Someone else changed a pipeline between our reading it and our acting on it."""
