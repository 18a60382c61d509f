"""What a job returns. The terminal, the JSON and the HTML page all show these same objects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from graphhalf.errors import GraphhalfError
from graphhalf.version import __version__

Reason = Literal[
    "selected",
    "widened",
    "budget",
    "small",
    "not_kernel",
    "not_selected",
    "keep",
    "would_grow",
    "overflow",
    "underflow",
    "non_finite",
    "unsupported",
    "inexact",
    "sensitive",
]


@dataclass(frozen=True)
class Accuracy:
    """Top-1 accuracy on the labelled samples, before and after shrinking."""

    samples: int
    before: float
    after: float
    margin: float
    """With 95% confidence, the true change is this near to `after - before`."""


@dataclass(frozen=True)
class SampleChange:
    """How much the outputs for one sample changed."""

    sample: str
    error: float
    class_before: int | None = None
    class_after: int | None = None
    agreement: float | None = None
    """For a detector or a segmenter, the agreement on this sample alone."""


@dataclass(frozen=True)
class Picture:
    """One sample as two JPEG images, with the result before and after. Only the report has them."""

    change: SampleChange
    before: bytes
    after: bytes


@dataclass(frozen=True)
class BoxFigures:
    """What became of a detector's boxes, besides the share that was kept."""

    count: int
    """The number of confident boxes that the original finds."""
    invented: float
    """The share of the shrunk model's confident boxes that the original does not find."""
    score_change: float | None
    """The mean change in the score of the boxes that were kept."""


@dataclass(frozen=True)
class MaskFigures:
    """The classes that a segmenter finds, and the one whose mask changed most."""

    classes: int
    worst_class: int
    worst_iou: float


@dataclass(frozen=True)
class CosineFigures:
    """The cosine between each sample's embedding before and after shrinking."""

    mean: float
    least: float


@dataclass(frozen=True)
class OutputCheck:
    """How one output of the shrunk model compares with the original's."""

    name: str
    passed: bool
    relative_error: float | None
    """The L2 norm of the difference over that of the original's output, over all samples."""
    max_abs_error: float | None
    top1_agreement: float | None
    """`agreement`, if the output picks one class for each sample."""
    problem: str | None
    agreement: float | None = None
    """How much of the original's result is kept, from 0 to 1. The task says what is counted."""
    accuracy: Accuracy | None = None
    most_changed: tuple[SampleChange, ...] = ()
    group_error: float | None = None
    """If the channels differ in scale, the largest error of any group of like channels."""
    worst_group: str | None = None
    task: str | None = None
    evidence: str | None = None
    """What the task was recognized by."""
    boxes: BoxFigures | None = None
    masks: MaskFigures | None = None
    cosines: CosineFigures | None = None
    psnr: float | None = None
    """For an image, in decibels. It is infinite if the outputs are equal."""

    @property
    def worst_error(self) -> float | None:
        """The error that the tolerance applies to."""
        if self.relative_error is None:
            return None
        return max(self.relative_error, self.group_error or 0)


@dataclass(frozen=True)
class RuntimeCheck:
    """How the shrunk model did in one runtime, compared with the original."""

    runtime: str
    status: Literal["passed", "failed", "skipped"]
    version: str | None = None
    reference: str | None = None
    """The runtime that ran the original."""
    outputs: tuple[OutputCheck, ...] = ()
    problem: str | None = None


@dataclass(frozen=True)
class ReleaseResult:
    """The state of the shrunk model in one release of OpenCV."""

    release: str
    state: Literal["right", "failing", "not_checked"]
    """`right` means that the release ran the file, and gave what the file's own runtime gives."""
    version: str | None = None
    """The exact version that was run, or None if the release was not run."""
    node: str | None = None
    problem: str | None = None
    remedy: str | None = None


@dataclass(frozen=True)
class Verification:
    """The outcome of running an original and a shrunk model on the same inputs."""

    passed: bool
    tolerance: float
    """Infinite if the error is only reported."""
    samples: int
    random_input: bool
    """True if the inputs were made up, because no samples were given."""
    runtimes: tuple[RuntimeCheck, ...]
    blame: tuple[str, ...] = ()
    """After a failure, the weights that cause most of the error, worst first."""
    warnings: tuple[str, ...] = ()
    first_wrong_layer: str | None = None
    """After a failure that no weight causes: the first layer that differs from the original's."""
    version: str = __version__
    """The version of graphhalf."""
    min_agreement: float | None = None
    opencv: tuple[ReleaseResult, ...] = ()
    preparation_error: float | None = None
    """The error before any weight is rounded, if a model in low precision now runs in float32."""


@dataclass(frozen=True)
class WeightResult:
    """How one weight is stored, and why."""

    name: str
    shape: tuple[int, ...]
    ops: tuple[str, ...]
    storage: str
    reason: Reason
    detail: str
    bytes_before: int
    bytes_after: int
    min: float | None = None
    max: float | None = None
    rounding_error: float | None = None
    """Relative L2. Measured only for a report, since it takes another pass over the weights."""
    bits: int = 32
    """The number of bits that each value takes. In the vector coding, their mean, rounded."""


@dataclass(frozen=True)
class RepairResult:
    """One node that was rewritten, so that OpenCV computes it correctly."""

    name: str
    node: str
    description: str
    is_exact: bool = True
    """False if the repair changes the outputs by more than float32 rounding."""


@dataclass(frozen=True)
class Saving:
    """The bytes that selecting more weights would save."""

    ops: tuple[str, ...]
    """A wider value for `--ops`."""
    bytes: int


@dataclass(frozen=True)
class TradeOff:
    """One size of the model, with the error and the agreement that it gives."""

    bytes: int
    error: float
    agreement: float | None = None


@dataclass(frozen=True)
class Budget:
    """The budget that a search was given, and what the search found."""

    max_error: float | None
    chosen: TradeOff
    curve: tuple[TradeOff, ...]
    """What other budgets would buy, measured on samples that no rounding was fitted to."""
    max_bytes: int | None = None
    zipped: bool = False
    """Whether `max_bytes`, and the bytes of each point, are counted after zlib."""


@dataclass(frozen=True)
class ShrinkResult:
    """What `shrink` did."""

    input: str
    input_format: str
    output: str | None
    written: bool
    dtype: str
    """`mixed` if a budget or a plan chose for each weight."""
    bytes_before: int
    """For a model that had to be frozen, this is the size of its frozen float32 graph."""
    bytes_after: int
    weights: tuple[WeightResult, ...]
    further_savings: tuple[Saving, ...]
    text_graph: str | None
    """The file that OpenCV loads with the output: the user's, or the one written beside it."""
    opencv_line: str | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    budget: Budget | None
    verification: Verification | None
    opencv_releases: tuple[str, ...] = ()
    """The releases of OpenCV that ran the written files, and were right."""
    version: str = __version__
    """The version of graphhalf."""
    zipped_bytes: int | None = None
    """The size after zlib. It is measured only with a budget."""
    preprocessing: tuple[str, ...] = ()
    """Python that makes OpenCV's `blob` from the image at `path`, as the check did."""
    slim_saving: int | None = None
    """About the bytes that `--slim` would save, if that is 5% or more."""
    bytes_to_ship: int = 0
    """The size of the model together with the text graph that is written beside it."""
    data_file: str | None = None
    """The file that was written beside an ONNX model of over 2 GB. Both sizes include it."""
    opencv: tuple[ReleaseResult, ...] = ()
    """The state of each release of OpenCV: right, failing or not checked."""
    repairs: tuple[RepairResult, ...] = ()
    not_checked: str | None = None
    """Why the result was not run, and what would have it run. None if it was."""


@dataclass(frozen=True)
class Input:
    """The name, type and shape of a model's input. An open size is None."""

    name: str
    dtype: str
    shape: tuple[int | None, ...] | None


@dataclass(frozen=True)
class WeightInfo:
    """One float32 weight of an inspected model."""

    name: str
    shape: tuple[int, ...]
    bytes: int
    ops: tuple[str, ...]
    min: float
    max: float
    float16_risk: str | None
    """Why the range guard would keep it float32."""


@dataclass(frozen=True)
class Inspection:
    """What a model holds, and what shrinking it would give."""

    input: str
    input_format: str
    bytes: int
    nodes: int
    inputs: tuple[Input, ...]
    outputs: tuple[str, ...]
    ops: Mapping[str, int]
    bytes_by_part: Mapping[str, int]
    weights: tuple[WeightInfo, ...]
    """The float32 Consts, largest first."""
    sizes: Mapping[str, int]
    """The file's size for each `--dtype`."""
    sizes_with_ops_all: Mapping[str, int]
    opencv_missing_ops: tuple[str, ...]
    opencv_releases: tuple[str, ...] = ()
    """The releases that ran the model in float16 and were right. Only named ones start a run."""
    opencv_notes: tuple[str, ...] = ()
    version: str = __version__
    """The version of graphhalf."""
    opencv: tuple[ReleaseResult, ...] = ()
    verification: Verification | None = None


class CheckFailed(GraphhalfError):
    """The shrunk model missed its tolerance or budget, and was not written."""

    def __init__(self, message: str, result: ShrinkResult) -> None:
        super().__init__(message)
        self.result = result
