"""The failure of a run, on any backend."""

from sdp_runtime.flows.errors import FlowError

FULL_REFRESH = "a full refresh (`--full-refresh`, or `full_refresh: true` in the launchpad)"


class EngineError(FlowError):
    """A problem that stops a table or a command, with its cause and its fix."""
