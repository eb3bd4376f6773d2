"""A sensor's state, kept in the instance. Dagster stores a cursor with every tick, and ours grow with the project."""

import json
import uuid
from typing import Any

import dagster as dg


class StoredCursor:
    """The cursor names one of two slots. A change goes to the other, so a tick that is lost changes nothing."""

    def __init__(self, context: dg.SensorEvaluationContext) -> None:
        self._storage = context.instance.daemon_cursor_storage
        # `id` stays until someone resets the cursor.
        self.id, _, self._slot = (context.cursor or uuid.uuid4().hex[:12]).partition("/")
        self._stored = self._storage.get_cursor_values({self._key}).get(self._key)

    def load(self) -> dict[str, Any]:
        return dict(json.loads(self._stored or "{}"))

    def save(self, state: dict[str, Any]) -> str:
        """Returns the cursor."""
        if (text := json.dumps(state)) != self._stored:
            self._slot, self._stored = "b" if self._slot == "a" else "a", text
            self._storage.set_cursor_values({self._key: text})
        return f"{self.id}/{self._slot}"

    @property
    def _key(self) -> str:
        return f"sdp-dagster/sensor/{self.id}/{self._slot}"
