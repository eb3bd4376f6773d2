"""Python's cycle collector, run less often while many lasting objects are made.

It is never off: sqlglot's trees are cycles, and the limits on memory count on their being freed.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# New objects between two collections. At Python's own figure, all that is loaded is searched again and again.
_OBJECTS = 50_000


def collect_rarely() -> None:
    """For a process that is ours."""
    young, *older = gc.get_threshold()
    if 0 < young < _OBJECTS:
        gc.set_threshold(_OBJECTS, *older)


@contextmanager
def collecting_rarely() -> Iterator[None]:
    """For a process that may be someone else's."""
    before = gc.get_threshold()
    collect_rarely()
    is_changed = gc.get_threshold() != before
    try:
        yield
    finally:
        # Of two threads, only the one that changed it puts it back.
        if is_changed:
            gc.set_threshold(*before)
