"""How a long job tells its caller where it is."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from graphhalf.errors import UsageError

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the work done in it, and its total."""

_Item = TypeVar("_Item")


def no_progress(stage: str, done: int, total: int) -> None:
    """Ignores all progress. This is the default."""


def check_progress(progress: object) -> None:
    """Refuses an argument of the Python API that cannot serve as a `Progress`."""
    if not callable(progress):
        raise UsageError("progress is a function of a stage's name, the work done and the total.")


def tracked(items: Sequence[_Item], stage: str, progress: Progress) -> Iterator[_Item]:
    """Yields the items, and reports the progress before each one."""
    for done, item in enumerate(items):
        progress(stage, done, len(items))
        yield item
