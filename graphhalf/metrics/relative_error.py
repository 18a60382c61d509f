"""The relative L2 error of each output, which needs no knowledge of the model's task."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from graphhalf.core.model import OutputHints
from graphhalf.metrics.detections import in_row_order_of
from graphhalf.metrics.metric import Limits, NamedSample, Outputs
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import is_numeric, relative_error
from graphhalf.results import OutputCheck, SampleChange
from graphhalf.support.text import shape_text

MOST_SAMPLES_NAMED = 5


@dataclass(frozen=True)
class RelativeError:
    """The metric for any model. A metric for a task can extend it."""

    hints: OutputHints = field(default_factory=OutputHints)

    def errors(self, original: Outputs, candidate: Outputs) -> Array:
        return np.array([relative_error(original[name], candidate[name]) for name in original])

    def compare(
        self, original: Outputs, candidate: Outputs, limits: Limits, samples: Sequence[NamedSample]
    ) -> list[OutputCheck]:
        checks = []
        for name, wanted in original.items():
            got = candidate[name]
            if name in self.hints.unordered:
                got = in_row_order_of(wanted, got)
            checks.append(_check_output(name, wanted, got, limits.tolerance, samples))
        return checks

    def review(self, checks: Sequence[OutputCheck], samples: Sequence[NamedSample]) -> list[str]:
        return []


def _check_output(
    name: str,
    reference: Sequence[Array],
    candidate: Sequence[Array],
    tolerance: float,
    samples: Sequence[NamedSample],
) -> OutputCheck:
    largest, changes = 0.0, []
    for sample, wanted, got in zip(samples, reference, candidate, strict=True):
        if problem := _why_not_comparable(wanted, got):
            return OutputCheck(name, False, None, None, None, problem)
        if wanted.size and is_numeric(wanted):
            largest = max(largest, float(np.abs(got.astype(np.float64) - wanted).max()))
            changes.append(SampleChange(sample.name, relative_error([wanted], [got])))
    changes.sort(key=lambda change: -change.error)
    most_changed = tuple(change for change in changes[:MOST_SAMPLES_NAMED] if change.error)
    error = relative_error(reference, candidate)
    problem = f"the error is above {100 * tolerance:g}%" if error > tolerance else None
    return OutputCheck(name, not problem, error, largest, None, problem, most_changed=most_changed)


def _why_not_comparable(wanted: Array, got: Array) -> str | None:
    if wanted.shape != got.shape:
        return f"its shape changed from {shape_text(wanted.shape)} to {shape_text(got.shape)}"
    if is_numeric(got) and not np.isfinite(got.astype(np.float64)).all():
        return "it holds NaN or infinity"
    return None
