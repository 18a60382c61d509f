"""What planning and verification need from a model of any format."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Protocol

from graphhalf.core.data_files import ExternalData
from graphhalf.core.plan import Plan
from graphhalf.core.running import Feed, ModelFile, Probe, Run, Runner, RuntimeHints
from graphhalf.core.signature import Signature
from graphhalf.core.weight import Weight
from graphhalf.results import Input
from graphhalf.support.progress import Progress, no_progress


@dataclass(frozen=True)
class BuiltModel:
    """A model that is ready to be written."""

    plan: Plan
    """The plan as it was carried out, which can differ from the one that was asked for."""
    size: int
    write: Callable[[BinaryIO, Progress], None]
    hints: RuntimeHints
    text_graph: bytes | None = None
    notes: tuple[str, ...] = ()
    """What a user has to know in order to load it."""
    warnings: tuple[str, ...] = ()
    is_copy: bool = False
    """True if the output is an unchanged copy of the input."""
    slim_saving: int = 0
    """About the bytes that `--slim` would take away."""
    external_data: ExternalData | None = None
    """Set if it is too large for one file. It is then written this way, and not with `write`."""


class Model(Protocol):
    """A model whose weights can be planned and stored."""

    @property
    def weights(self) -> Sequence[Weight]:
        """The weights that are stored in float32."""

    @property
    def narrow_weights(self) -> Sequence[Weight]:
        """The weights that are shrunk already, and can be widened."""

    @property
    def undecodable_weights(self) -> Sequence[str]:
        """The names of the weights that are shrunk in a way that cannot be widened."""

    @property
    def signature(self) -> Signature | None:
        """The inputs and outputs, if a conversion has settled them."""

    @property
    def fixed_overhead(self) -> int:
        """Bytes that the file gains once, however many weights are narrowed."""

    @property
    def known_ops(self) -> set[str]:
        """The op types that `--ops` may name."""

    def size_with(self, plan: Plan) -> int:
        """Returns the size of the file that a plan would give."""

    def build(
        self, plan: Plan, *, may_edit_in_place: bool = False, progress: Progress = no_progress
    ) -> BuiltModel:
        """Carries out a plan. Editing in place saves memory, and spoils the model for later use."""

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
    only_for_boxes: Container[str] = ()
    """The lists of detections that are compared only on real samples, and only as boxes."""


@dataclass(frozen=True, kw_only=True)
class Reference:
    """An original, set up for a check: what it takes, what is compared, and how it is run."""

    signature: Signature
    runtime: str
    load: Callable[[], Runner]
    """Loads the original in its own framework, as it was saved."""
    run_inner: Callable[[Sequence[Feed], Sequence[str]], Run]
    """Runs the original for values that are among `inner_names`."""
    file: Callable[[Path], ModelFile]
    """Returns the original as OpenCV would load it, written to a scratch folder if need be."""
    is_own_file: bool
    """False if graphhalf made that file, as by freezing, so that it is not the user's original."""
    is_cut: bool
    """True if the model is fed at an inner node, which OpenCV cannot do."""
    opencv_outputs: Sequence[str] | None
    """The outputs of the user's own text graph, if there is one. Only OpenCV can compute them."""
    is_channels_last: Callable[[str], bool]
    optional_inputs: Mapping[str, Input]
    inner_names: Container[str]
    """Samples may hold values under these names, which are not fed."""
    output_hints: OutputHints
    warnings: Sequence[str]
    is_mixed_precision: bool = False
    """True if the original computes in 16 bits, and its frozen graph in float32."""
