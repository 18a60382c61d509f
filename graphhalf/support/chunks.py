"""Reading parts of a file long after it was opened, a chunk at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from graphhalf.errors import InputError
from graphhalf.support.files import explain_read_errors

CHUNK_BYTES = 2**19  # stays in the CPU's cache between being read, cast and written

Opener = Callable[[], AbstractContextManager[Any]]
"""Opens a binary stream, anew at each call."""


def opener_of(path: Path) -> tuple[Opener, int]:
    """Returns an opener that refuses the file once it has changed, and the file's size."""
    with explain_read_errors(path):
        before = path.stat()

    @contextmanager
    def open_unchanged() -> Iterator[Any]:
        with explain_read_errors(path), path.open("rb") as stream:
            now = os.fstat(stream.fileno())
            if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
                raise InputError(f"{path} changed while it was being read. Run the command again.")
            yield stream

    return open_unchanged, before.st_size


def read_chunks(label: str, open_source: Opener, start: int, end: int) -> Iterator[memoryview]:
    """Yields the bytes from `start` to `end`. Each chunk lasts until the next."""
    buffer = memoryview(bytearray(min(CHUNK_BYTES, end - start)))
    with open_source() as stream:
        stream.seek(start)
        for position in range(start, end, CHUNK_BYTES):
            chunk = buffer[: end - position]
            if stream.readinto(chunk) != len(chunk):
                raise InputError(f"{label} shrank while it was being read. Run the command again.")
            yield chunk
