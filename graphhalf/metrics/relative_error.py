"""The relative L2 error of each output, which needs no knowledge of the model's task."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from graphhalf.core.model import OutputHints
from graphhalf.metrics.channel_groups import (
    NOISE_OF_A_SIGMOID,
    ChannelGroup,
    channel_groups,
    group_errors,
)
from graphhalf.metrics.metric import Limits, NamedSample, Outputs
from graphhalf.metrics.row_order import in_row_order_of
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import is_numeric, relative_error
from graphhalf.results import OutputCheck, SampleChange
from graphhalf.support.text import shape_text

MOST_SAMPLES_NAMED = 5


@dataclass(frozen=True)
class RelativeError:
    """The metric for any model: the error of each output, and of each group of its channels."""

    hints: OutputHints = field(default_factory=OutputHints)
    _groups: dict[str, tuple[Sequence[Array], list[ChannelGroup]]] = field(
        default_factory=dict, init=False, compare=False
    )

    def errors(self, original: Outputs, candidate: Outputs) -> Array:
        """The error of each output comes first, and then those of all the groups."""
        of_outputs = [self._error(name, original[name], candidate[name]) for name in original]
        of_groups = (
            group_errors(self._groups_of(name, wanted), wanted, candidate[name])
            for name, wanted in original.items()
        )
        return np.array([*of_outputs, *(error for errors in of_groups for error in errors)])

    def compare(
        self, original: Outputs, candidate: Outputs, limits: Limits, samples: Sequence[NamedSample]
    ) -> list[OutputCheck]:
        checks = (self.measure(name, original[name], candidate[name], samples) for name in original)
        return [judged(check, limits) for check in checks]

    def review(self, checks: Sequence[OutputCheck], samples: Sequence[NamedSample]) -> list[str]:
        return []

    def measure(
        self,
        name: str,
        reference: Sequence[Array],
        candidate: Sequence[Array],
        samples: Sequence[NamedSample],
    ) -> OutputCheck:
        """Returns the figures of one output. It has failed only if the two cannot be compared."""
        if name in self.hints.unordered:
            candidate = in_row_order_of(reference, candidate)
        largest, changes = 0.0, []
        for sample, wanted, got in zip(samples, reference, candidate, strict=True):
            if problem := _why_not_comparable(wanted, got):
                return OutputCheck(name, False, None, None, None, problem)
            if wanted.size and is_numeric(wanted):
                largest = max(largest, float(np.abs(got.astype(np.float64) - wanted).max()))
                changes.append(SampleChange(sample.name, relative_error([wanted], [got])))
        changes.sort(key=lambda change: -change.error)
        most_changed = tuple(change for change in changes[:MOST_SAMPLES_NAMED] if change.error)
        error = self._error(name, reference, candidate)
        check = OutputCheck(name, True, error, largest, None, None, most_changed=most_changed)
        if not (groups := self._groups_of(name, reference)):
            return check
        errors = group_errors(groups, reference, candidate)
        worst = int(np.argmax(errors))
        return replace(check, group_error=errors[worst], worst_group=groups[worst].label)

    def _error(self, name: str, reference: Sequence[Array], candidate: Sequence[Array]) -> float:
        noise = NOISE_OF_A_SIGMOID if name in self.hints.sigmoids else 0
        return relative_error(reference, candidate, noise)

    def _groups_of(self, name: str, values: Sequence[Array]) -> list[ChannelGroup]:
        """A search compares hundreds of candidates with one original, so its groups are kept."""
        if name not in self._groups or self._groups[name][0] is not values:
            self._groups[name] = values, channel_groups(values)
        return self._groups[name][1]


def judged(check: OutputCheck, limits: Limits) -> OutputCheck:
    """Returns the check as failed if its figures miss a limit."""
    if not check.passed:
        return check
    if (check.worst_error or 0) > limits.tolerance:
        is_whole = (check.relative_error or 0) > limits.tolerance
        subject = "the error" if is_whole else f"the error of {check.worst_group}"
        problem = f"{subject} is above {100 * limits.tolerance:g}%"
    elif check.agreement is not None and check.agreement < (limits.min_agreement or 0):
        problem = f"the agreement is below {100 * (limits.min_agreement or 0):g}%"
    else:
        return check
    return replace(check, passed=False, problem=problem)


def _why_not_comparable(wanted: Array, got: Array) -> str | None:
    if wanted.shape != got.shape:
        return f"its shape changed from {shape_text(wanted.shape)} to {shape_text(got.shape)}"
    if is_numeric(got) and not np.isfinite(got.astype(np.float64)).all():
        return "it holds NaN or infinity"
    return None
