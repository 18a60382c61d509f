"""Pausing Python's collector of cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_no_garbage() -> Iterator[None]:
    """For work that makes many small objects and keeps most: looking them over again and again
    takes a quarter of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # this makes them old, so that they are not due for a look
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()
