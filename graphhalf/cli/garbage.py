"""Pausing Python's collector of cycles, in a process that is about to end anyway."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_no_garbage() -> Iterator[None]:
    """Pauses the collector during work that makes many small objects, and keeps most of them.

    Looking them over again and again would take a quarter of the time.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # this makes them old, so that they are not due for a look at once
        gc.unfreeze()
        gc.enable()
