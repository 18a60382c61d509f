"""What every runtime offers."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.errors import RunError
from graphhalf.precision.floats import Array
from graphhalf.support.lazy import Lazy, Spool


class ModelRefused(RunError):
    """A runtime that works cannot run the model."""

    def __init__(self, message: str, version: str, node: str | None = None) -> None:
        super().__init__(message)
        self.version = version
        self.node = node
        """The node that the runtime's error names."""


class Runtime(Protocol):
    """A library that runs model files."""

    name: str
    package: str | None
    """The package that this Python needs for the runtime, if any."""

    def run(self, model: ModelFile, feeds: Sequence[Feed], outputs: Sequence[str]) -> Run:
        """Runs all feeds through one loaded model. Raises RunError if that fails."""


def channels_first(images: Array) -> Array:
    """Returns NHWC images as NCHW."""
    return images.transpose(0, images.ndim - 1, *range(1, images.ndim - 1)).copy()


def by_output(
    outputs: Sequence[str], runs: Iterable[Sequence[Array]]
) -> dict[str, Sequence[Array]]:
    """Regroups the results of each feed into the values of each output, kept on disk if large."""
    spool = Spool()
    kept = [[spool.keep(value) for value in run] for run in runs]
    return {name: Lazy(run[index] for run in kept) for index, name in enumerate(outputs)}
