"""The pauses of one step, and its time limit."""

import time
from collections.abc import Iterator

from sdp_dagster.errors import EngineError


class Clock:
    """The time and the pauses of the Databricks backend, which tests replace."""

    def __init__(self, poll_seconds: float, timeout_minutes: float) -> None:
        self._poll = poll_seconds
        self._minutes = timeout_minutes
        self._deadline = time.monotonic() + timeout_minutes * 60

    def ticks(self, polls: float | None = None) -> Iterator[None]:
        """At once, and then at growing intervals. Without `polls` it goes on until the time limit."""
        pause, end = self._poll / 20, time.monotonic() + (polls or 0) * self._poll
        while True:
            if polls is None and time.monotonic() > self._deadline:
                raise EngineError(
                    f"The time limit of {self._minutes:g} minutes has passed.",
                    "Raise `timeout_minutes` in the target, if the work needs longer.",
                )
            yield
            if polls is not None and time.monotonic() >= end:
                return
            time.sleep(pause)
            pause = min(self._poll, pause * 1.5)
