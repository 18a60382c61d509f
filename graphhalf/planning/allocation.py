"""Spending bytes where they remove most error. Nothing here runs a model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphhalf.core.plan import Choice
from graphhalf.precision.floats import Array

_SIZE_STEPS = 2**15


class Option(NamedTuple):
    """One rung of a weight's ladder, which goes from its smallest storage up to float32."""

    choice: Choice
    squared_errors: Array


def choose_rungs(ladders: Sequence[Sequence[Option]], target: float) -> tuple[int, ...]:
    """A rung on each ladder, such that the predicted error of every output is within `target`."""
    if target == 0 or not ladders:
        return tuple(len(ladder) - 1 for ladder in ladders)
    height = max(map(len, ladders)) + 1
    padded = [[*ladder, *[ladder[-1]] * (height - len(ladder))] for ladder in ladders]
    errors = np.array([[option.squared_errors for option in ladder] for ladder in padded])
    sizes = np.array([[-option.choice.bytes_saved for option in ladder] for ladder in padded])
    weights, rungs = np.arange(len(ladders)), np.zeros(len(ladders), int)

    widened = []
    while (total := errors[weights, rungs].sum(axis=0)).max() > target**2:
        worst = errors[:, :, total.argmax()]
        # Any higher rung counts: where rounding flips a decision, float16 is no better than 8 bits.
        removed = worst[weights, rungs][:, None] - worst
        added = sizes - sizes[weights, rungs][:, None]
        worth = np.where(added > 0, removed / np.maximum(added, 1), -np.inf)
        weight, rung = divmod(int(worth.argmax()), height)
        widened.append(weight)
        rungs[weight] = rung

    # The last step may have bought more than was needed, and made earlier ones needless.
    for weight in sorted(set(widened), key=lambda w: (sizes[w, 0] - sizes[w, rungs[w]], w)):
        rest = total - errors[weight, rungs[weight]]
        for rung in range(rungs[weight]):
            if (rest + errors[weight, rung]).max() <= target**2:
                rungs[weight], total = rung, rest + errors[weight, rung]
                break
    return tuple(rungs.tolist())


def least_error_within(
    sizes: Sequence[Sequence[int]], errors: Sequence[Sequence[float]], allowed: float
) -> tuple[int, ...]:
    """A rung on each ladder, such that the sizes fit and the sum of the errors is least.

    A greedy choice would waste much: one bit of one large kernel can be a tenth of the file.
    """
    extra = [np.subtract(each, min(each)) for each in sizes]
    spare = max(allowed - sum(map(min, sizes)), 0)
    unit = max(spare / _SIZE_STEPS, 1)
    costs = [np.ceil(each / unit).astype(int) for each in extra]
    least, picks = np.zeros(int(spare / unit) + 1), []
    for cost, error in zip(costs, errors, strict=True):
        totals = np.full((len(cost), len(least)), np.inf)
        for rung in np.flatnonzero(cost < len(least)).tolist():
            totals[rung, cost[rung] :] = least[: len(least) - cost[rung]] + error[rung]
        picks.append(totals.argmin(axis=0).astype(np.uint8))
        least = totals.min(axis=0)

    rungs, left = [], len(least) - 1
    for cost, pick in zip(reversed(costs), reversed(picks), strict=True):
        rungs.append(int(pick[left]))
        left -= cost[rungs[-1]]
    return tuple(reversed(rungs))
