"""What every runtime offers."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.errors import RunError
from graphhalf.precision.floats import Array
from graphhalf.support.lazy import Lazy, Spool


class ModelRefused(RunError):
    """A runtime that works cannot run the model."""

    def __init__(self, message: str, version: str) -> None:
        super().__init__(message)
        self.version = version


class Runtime(Protocol):
    name: str
    package: str | None
    """What this Python must have installed for it."""

    def run(self, model: ModelFile, feeds: Sequence[Feed], outputs: Sequence[str]) -> Run:
        """Raises RunError with the reason if the model does not load or run."""


def channels_first(images: Array) -> Array:
    return images.transpose(0, images.ndim - 1, *range(1, images.ndim - 1)).copy()


def by_output(
    outputs: Sequence[str], runs: Iterable[Sequence[Array]]
) -> dict[str, Sequence[Array]]:
    spool = Spool()
    kept = [[spool.keep(value) for value in run] for run in runs]
    return {name: Lazy(run[index] for run in kept) for index, name in enumerate(outputs)}
