"""What planning and verification need from a model of any format."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

from graphhalf.core.data_files import ExternalData
from graphhalf.core.plan import Plan
from graphhalf.core.releases import OpenCVCompatibility
from graphhalf.core.running import Feed, ModelFile, Probe, Run, RuntimeHints
from graphhalf.core.signature import Signature
from graphhalf.core.weight import Weight
from graphhalf.results import Input
from graphhalf.support.progress import Progress


@dataclass(frozen=True)
class BuiltModel:
    """A model that is ready to be written."""

    plan: Plan
    """As carried out."""
    size: int
    write: Callable[[BinaryIO, Progress], None]
    hints: RuntimeHints
    compatibility: OpenCVCompatibility
    text_graph: bytes | None = None
    notes: tuple[str, ...] = ()
    """What a user has to know in order to load it."""
    warnings: tuple[str, ...] = ()
    is_copy: bool = False
    """Of the file that was read."""
    slim_saving: int = 0
    """About the bytes that `--slim` would take away."""
    external_data: ExternalData | None = None
    """Set if it is too large for one file. It is then written this way, and not with `write`."""


class Model(Protocol):
    @property
    def weights(self) -> Sequence[Weight]:
        """Those in float32."""

    @property
    def narrow_weights(self) -> Sequence[Weight]:
        """Those that are shrunk already, and can be widened."""

    @property
    def undecodable_weights(self) -> Sequence[str]:
        """The names of the weights that are shrunk in a way that cannot be widened."""

    @property
    def signature(self) -> Signature | None:
        """Set if it can run with only these inputs and outputs."""

    @property
    def fixed_overhead(self) -> int:
        """Bytes that the file gains once, however many weights are narrowed."""

    @property
    def known_ops(self) -> set[str]:
        """What `--ops` may name."""

    def size_with(self, plan: Plan) -> int: ...

    def build(self, plan: Plan, *, is_last: bool = False) -> BuiltModel:
        """`is_last` lets it spare a copy: the weights that change will not be read again."""

    def probe(self, weights: Sequence[Weight]) -> Probe:
        """Loads the model in a real runtime, ready to have these weights swapped."""


@dataclass(frozen=True, kw_only=True)
class OutputHints:
    """What the structure of a model says about its outputs."""

    class_scores: Container[str] = ()
    sigmoids: Container[str] = ()
    unordered: Container[str] = ()
    """The outputs whose rows come in an unstable order, as detections do."""
    steadier: Sequence[str] = ()
    """Inner values to compare in their place."""


@dataclass(frozen=True, kw_only=True)
class Reference:
    """An original, set up for a check: what it takes, what is compared, and how it is run."""

    signature: Signature
    runtime: str
    run: Callable[[Sequence[Feed]], Run]
    """In its own framework, as it was saved."""
    run_inner: Callable[[Sequence[Feed], Sequence[str]], Run]
    """Gives values that are among `inner_names`."""
    file: Callable[[Path], ModelFile]
    """As OpenCV would load it, written to this scratch folder if need be."""
    is_own_file: bool
    """False if that file was made from it, and so proves nothing about it."""
    is_cut: bool
    """Whether it is fed at an inner node, which OpenCV cannot do."""
    opencv_outputs: Sequence[str] | None
    """Set if a text graph of the user's defines what OpenCV gives, so that only OpenCV can tell."""
    is_channels_last: Callable[[str], bool]
    optional_inputs: Mapping[str, Input]
    inner_names: Container[str]
    """Samples may hold values under these names, which are not fed."""
    output_hints: OutputHints
    warnings: Sequence[str]
