"""What every runtime offers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from graphhalf.errors import GraphhalfError, RunError, gist
from graphhalf.precision.floats import Array, Floats

Feed = Mapping[str, Array]
"""One value for each input, by name, in the layout that the TensorFlow model takes."""

Call = Callable[[Feed], Mapping[str, Array]]


@dataclass(frozen=True)
class ModelFile:
    path: Path
    config: Path | None = None
    is_onnx: bool = False
    channels_first: frozenset[str] = frozenset()
    """The inputs that this file takes as NCHW, where the TensorFlow model takes NHWC."""
    layer_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For an output that OpenCV may have merged away: the layers to try, in order."""


@dataclass(frozen=True)
class Run:
    version: str
    outputs: Mapping[str, Sequence[Array]]
    """For each output, its value on each feed."""


class Runtime(Protocol):
    def run(self, model: ModelFile, feeds: Sequence[Feed], outputs: Sequence[str]) -> Run:
        """Raises RunError with the reason if the model does not load or run."""


class Probe(Protocol):
    """A loaded model whose weights can be swapped without writing a file."""

    def run(
        self, feeds: Sequence[Feed], tensors: Sequence[str], weights: Mapping[str, Floats]
    ) -> list[list[Array]]:
        """For each feed, the `tensors`, with `weights` in place of the model's own."""

    def needed_by(self, outputs: Sequence[str]) -> set[str]:
        """The names of the weights that can affect those outputs."""


@contextmanager
def as_run_error() -> Iterator[None]:
    """A runtime reports a bad model through exceptions of many unrelated classes."""
    try:
        yield
    except (GraphhalfError, MemoryError):
        raise
    except Exception as error:
        raise RunError(gist(error)) from error


def channels_first(images: Array) -> Array:
    return images.transpose(0, images.ndim - 1, *range(1, images.ndim - 1)).copy()


def by_output(outputs: Sequence[str], runs: Sequence[Sequence[Array]]) -> dict[str, list[Array]]:
    return {name: [run[index] for run in runs] for index, name in enumerate(outputs)}
