"""What every runtime offers."""

from collections.abc import Sequence
from typing import Protocol

from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.errors import RunError
from graphhalf.precision.floats import Array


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


def by_output(outputs: Sequence[str], runs: Sequence[Sequence[Array]]) -> dict[str, list[Array]]:
    return {name: [run[index] for run in runs] for index, name in enumerate(outputs)}
