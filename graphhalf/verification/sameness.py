"""Telling whether two runs computed the same function, as they must when no weight was rounded."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np

from graphhalf.core.running import Feed
from graphhalf.errors import RunError
from graphhalf.metrics.channel_groups import NOISE_OF_A_SIGMOID, channel_groups, group_errors
from graphhalf.metrics.metric import Outputs
from graphhalf.metrics.row_order import in_row_order_of
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error
from graphhalf.support.lazy import mapped
from graphhalf.support.text import percent

SAME_WITHIN = 0.01
"""The relative error on any one input that counts as float rounding."""
_NUDGE, _CLEARLY_ABOVE = 1e-5, 3


class Difference(NamedTuple):
    """An output on which two runs disagree."""

    output: str
    error: float
    is_unstable: bool
    """True if the model itself varies that much, so that the difference proves nothing."""

    def __str__(self) -> str:
        if self.is_unstable:
            return f"{self.output} is random or unstable on these inputs"
        if self.error == np.inf:
            return f"{self.output} has another shape, or is not finite"
        return f"{self.output} is {percent(self.error)} off"


def differences(wanted: Outputs, got: Outputs, unordered: Container[str] = ()) -> dict[str, float]:
    """Returns for each output the worst relative error of any feed, or of any group of channels."""
    errors = {}
    for name, reference in wanted.items():
        candidate = in_row_order_of(reference, got[name]) if name in unordered else got[name]
        of_groups = group_errors(channel_groups(reference), reference, candidate)
        errors[name] = max([*map(_error, reference, candidate), *of_groups])
    return errors


def difference_between(
    wanted: Outputs,
    got: Outputs,
    feeds: Sequence[Feed],
    run_again: Callable[[Sequence[Feed]], Outputs],
    unordered: Container[str] = (),
) -> Difference | None:
    """Returns the gravest difference, or None if the two runs are the same.

    `run_again` runs the model that gave `wanted`. It is called only after a difference, with inputs
    that are nudged by about float rounding, to see how much the model varies by itself.
    """
    errors = {x: e for x, e in differences(wanted, got, unordered).items() if e > SAME_WITHIN}
    if not errors:
        return None
    try:
        noise = differences(wanted, run_again(mapped(_nudged, feeds)), unordered)
    except RunError:
        noise = dict.fromkeys(errors, 0.0)
    found = (Difference(x, e, e <= _CLEARLY_ABOVE * noise[x]) for x, e in errors.items())
    return max(found, key=lambda each: (not each.is_unstable, each.error))


def _error(wanted: Array, got: Array) -> float:
    if relative_error([wanted], [wanted]):  # it is not finite, so nothing can be asked of `got`
        return 0.0
    are_scores = wanted.dtype.kind == "f" and ((wanted >= 0) & (wanted <= 1)).all()
    return relative_error([wanted], [got], 3 * NOISE_OF_A_SIGMOID if are_scores else 0)


def _nudged(feed: Feed) -> Feed:
    rng, nudged = np.random.default_rng(0), dict(feed)
    for name, value in feed.items():
        if value.dtype.kind == "f" and value.ndim:
            nudged[name] = (value * (1 + _NUDGE * rng.uniform(-1, 1, value.shape))).astype(
                value.dtype
            )
    return nudged
