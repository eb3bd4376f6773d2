"""Spreads a long list of work over a sensor's ticks."""

import time
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")
# Dagster ends a tick after 60 seconds.
_TICK_SECONDS = 35


class Turns(Generic[T]):
    """Yields each item once, from `turn` on, while there is time. The next tick starts at the new `turn`."""

    def __init__(self, items: Sequence[T], turn: int) -> None:
        self._items = items
        self._deadline = time.monotonic() + _TICK_SECONDS
        self.turn = turn

    def time_is_up(self) -> bool:
        return time.monotonic() > self._deadline

    def __iter__(self) -> Iterator[T]:
        for _ in self._items:
            if self.time_is_up():
                return
            item = self._items[self.turn % len(self._items)]
            self.turn = (self.turn + 1) % len(self._items)
            yield item
