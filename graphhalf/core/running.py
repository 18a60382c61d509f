"""What passes between a model and the runtime that runs it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from graphhalf.core.file_kinds import FileKind
from graphhalf.precision.floats import Array, Floats

Feed = Mapping[str, Array]
"""One value for each input, by name, in the layout that the original takes."""


@dataclass(frozen=True)
class RuntimeHints:
    """What a runtime must know of a file, wherever that is written."""

    kind: FileKind
    takes_channels_first: Callable[[str], bool]
    """Whether OpenCV takes this input as NCHW, where the original takes NHWC."""
    with_inner_layers: "Callable[[ModelFile, Path], tuple[ModelFile, Sequence[str]]]"
    """A form of the file that gives its inner values too, and their names in order. It may be
    written to the scratch folder."""
    layer_names: Callable[[str], Sequence[str]] = lambda output: [output]
    """The names under which OpenCV may hold an output, best first."""
    opencv_obstacle: str | None = None
    """Why OpenCV is not meant to load it."""
    old_names: Mapping[str, str] = field(default_factory=dict)
    """Of the nodes that were given short ones."""

    def old_name(self, name: str) -> str:
        return self.old_names.get(name, name)


class ModelFile(NamedTuple):
    path: Path
    text_graph: Path | None
    hints: RuntimeHints
    is_inner: bool = False
    """Whether inner layers are asked for, of which a runtime may lack some."""


class Run(NamedTuple):
    version: str
    outputs: Mapping[str, Sequence[Array]]
    """For each output, its value on each feed."""


class Probe(Protocol):
    """A loaded model whose weights can be swapped without writing a file."""

    def run(
        self, feeds: Sequence[Feed], tensors: Sequence[str], weights: Mapping[str, Floats]
    ) -> Iterator[list[Array]]:
        """For each feed, the `tensors`, with `weights` in place of the model's own."""

    def needed_by(self, outputs: Sequence[str], fed: Collection[str]) -> set[str]:
        """The names of the weights that can affect those outputs."""
