"""What passes between a model and the runtime that runs it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from graphhalf.core.file_kinds import FileKind
from graphhalf.core.releases import OpenCVCompatibility
from graphhalf.precision.floats import Array, Floats

Feed = Mapping[str, Array]
"""One value for each input, by name, in the layout that the original takes."""
Runner = Callable[[Feed], Sequence[Array]]
"""A loaded model. It returns its outputs for one feed, or raises RunError."""


@dataclass(frozen=True)
class RuntimeHints:
    """What a runtime must know about a file, wherever that file is written."""

    kind: FileKind
    takes_channels_first: Callable[[str], bool]
    """Tells whether OpenCV takes an input as NCHW, where the original takes NHWC."""
    with_inner_layers: "Callable[[ModelFile, Path], tuple[ModelFile, Sequence[str]]]"
    """Returns a form of the file that also gives its inner values, and their names in order. It
    may write that form to the scratch folder."""
    layer_names: Callable[[str], Sequence[str]] = lambda output: [output]
    """Returns the names under which OpenCV may hold an output, the likeliest first."""
    opencv_obstacle: str | None = None
    """Why the file is not meant for OpenCV."""
    old_names: Mapping[str, str] = field(default_factory=dict)
    """The original name of each node that slimming has given a short one."""
    compatibility: OpenCVCompatibility = field(default_factory=OpenCVCompatibility)
    cuts: "Callable[[ModelFile], Cuts] | None" = None
    """Opens the file for cutting, if its format allows that."""

    def old_name(self, name: str) -> str:
        """Returns the name that a node had before slimming."""
        return self.old_names.get(name, name)


class ModelFile(NamedTuple):
    """A model on disk, ready for a runtime to load."""

    path: Path
    text_graph: Path | None
    hints: RuntimeHints
    is_inner: bool = False
    """True if inner layers are asked for, of which a runtime may lack some."""


class Run(NamedTuple):
    """What one version of a runtime gave for a model."""

    version: str
    outputs: Mapping[str, Sequence[Array]]
    """For each output, its value on each feed."""


class Cuts(Protocol):
    """A model that can be cut off before any node, in order to find the node that fails."""

    @property
    def nodes(self) -> Sequence[str]:
        """A label for each node that depends on an input, in the order of running."""

    def position_of(self, name: str) -> int | None:
        """Returns the position of the node that has this name, or an output of this name."""

    def outputs_before(self, position: int) -> Sequence[str]:
        """Returns the values that the nodes before this position pass on."""

    def file_before(self, position: int, scratch: Path) -> tuple[ModelFile, Sequence[str]]:
        """Writes the model that ends in those values. Returns it, and the names of its inputs."""


class Probe(Protocol):
    """A loaded model whose weights can be swapped without writing a file."""

    def run(
        self, feeds: Sequence[Feed], tensors: Sequence[str], weights: Mapping[str, Floats]
    ) -> Iterator[list[Array]]:
        """Yields the `tensors` for each feed, with `weights` in place of the model's own."""

    def needed_by(self, outputs: Sequence[str], fed: Collection[str]) -> set[str]:
        """Returns the names of the weights that can affect those outputs."""
