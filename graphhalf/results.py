"""What a job returns. The terminal, the JSON and the HTML page all show these same objects."""

from dataclasses import dataclass
from typing import Literal

from graphhalf.core.plan import Reason
from graphhalf.core.weight import Storage
from graphhalf.errors import GraphhalfError


@dataclass(frozen=True)
class OutputCheck:
    name: str
    passed: bool
    relative_error: float | None
    """The L2 norm of the difference over that of the original's output, over all samples."""
    max_abs_error: float | None
    top1_agreement: float | None
    """For class scores: the share of samples whose best class is unchanged."""
    problem: str | None


@dataclass(frozen=True)
class RuntimeCheck:
    runtime: str
    status: Literal["passed", "failed", "skipped"]
    version: str | None = None
    reference: str | None = None
    """The runtime that ran the original."""
    outputs: tuple[OutputCheck, ...] = ()
    problem: str | None = None


@dataclass(frozen=True)
class Verification:
    passed: bool
    tolerance: float
    samples: int
    random_input: bool
    runtimes: tuple[RuntimeCheck, ...]
    blame: tuple[str, ...] = ()
    """After a failure, the weights that cause most of the error, worst first."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class WeightResult:
    name: str
    shape: tuple[int, ...]
    ops: tuple[str, ...]
    storage: Storage
    reason: Reason
    detail: str
    bytes_before: int
    bytes_after: int
    min: float | None = None
    max: float | None = None
    rounding_error: float | None = None
    """Relative L2. Measured only for a report, since it takes another pass over the weights."""


@dataclass(frozen=True)
class Saving:
    ops: tuple[str, ...]
    """A wider value for `--ops`."""
    bytes: int


@dataclass(frozen=True)
class TradeOff:
    bytes: int
    error: float


@dataclass(frozen=True)
class Budget:
    max_error: float
    chosen: TradeOff
    curve: tuple[TradeOff, ...]
    """What other budgets would buy, measured on the samples that guided the search."""


@dataclass(frozen=True)
class ShrinkResult:
    input: str
    input_format: str
    output: str | None
    written: bool
    dtype: Storage | Literal["mixed"]
    bytes_before: int
    """Of a model that had to be frozen: the size of its frozen float32 graph."""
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


class CheckFailed(GraphhalfError):
    """The shrunk model missed its tolerance or budget, and was not written."""

    def __init__(self, message: str, result: ShrinkResult) -> None:
        super().__init__(message)
        self.result = result
