"""Sharing the samples out between fitting, tuning and confirming."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from graphhalf.errors import UsageError

MOST_FOR_TUNING, _MOST_FOR_CHOOSING_A_SIZE = 32, 256
_MOST_FOR_8_BITS, _MOST_FOR_FEWER_BITS = 64, 256


class Split(NamedTuple):
    """Rounding that is fitted to a sample looks better on it than it is, so none has two jobs."""

    fitting: Sequence[int]
    tuning: Sequence[int]
    confirming: Sequence[int]


def split_samples(count: int, for_fewer_bits: bool, chooses_size: bool = False) -> Split:
    """Deals out the numbers of the samples. Choosing a size by the agreement takes more of them."""
    if count < 2:
        raise UsageError(
            "A budget needs at least 2 different --samples, since it is confirmed on some that the "
            "search has not used. With 16 or more the result can be trusted."
        )
    order = np.random.default_rng(0).permutation(count).tolist()  # folders often sort by class
    usable = count - max(1, count // 4)
    fitted = usable * 3 // 5 if count >= 4 else 0
    tuned = MOST_FOR_TUNING
    if chooses_size:
        tuned = min(max(tuned, count // 4), _MOST_FOR_CHOOSING_A_SIZE)
    if for_fewer_bits:
        fitted = min(_MOST_FOR_FEWER_BITS, max(fitted, usable - tuned))
    else:
        fitted = min(_MOST_FOR_8_BITS, fitted)
    used = min(usable, fitted + tuned)
    return Split(order[:fitted], order[fitted:used], order[used:])
