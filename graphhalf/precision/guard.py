"""What a codec must know of a tensor to tell whether it survives, and why it may not."""

import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from graphhalf.precision.floats import Floats

Chunks = Callable[[], Iterable[Floats]]
"""Gives a tensor's values in flat pieces, anew at each call. A piece lasts until the next."""

FLOAT16_MAX = 65504.0
FLOAT16_MIN_NORMAL = 2.0**-14
FLOAT16_MIN_SUBNORMAL = 2.0**-24
_FEWEST_FOR_A_MATRIX, _VALUES_SEEN = 2048, 8


@dataclass(frozen=True, slots=True)
class ValueRange:
    """The extremes of a tensor. Both are NaN if any value is."""

    low: float
    high: float
    count: int
    faintest_peak: float = 0.0
    """Every row and every channel, along any axis, has a value of at least this size."""

    @property
    def peak(self) -> float:
        """The largest magnitude."""
        return max(abs(self.low), abs(self.high))

    @property
    def is_finite(self) -> bool:
        """False if any value is NaN or infinite."""
        return math.isfinite(self.low) and math.isfinite(self.high)


@dataclass(frozen=True)
class Hazard:
    """Why a narrower storage would spoil a weight."""

    kind: Literal["overflow", "underflow", "non_finite", "inexact"]
    detail: str


NON_FINITE = Hazard("non_finite", "holds NaN or infinity")


class PrecisionRequirement(NamedTuple):
    """What a use asks of each single value, beyond the tensor's norm."""

    use: str
    """In words, as in "goes into a root"."""
    offset: float | None
    """It is added before the values have to be relatively near. None if they must be exact."""


COMPARED, ROUNDED = (
    PrecisionRequirement("is compared", None),
    PrecisionRequirement("becomes integers", None),
)
DIVISOR, ROOT, LOGARITHM = "is divided by", "goes into a root", "goes into a logarithm"
VARIANCE = "is a variance"


def is_whole(chunks: Chunks) -> bool:
    """The first few values settle it for a trained kernel."""
    parts = (part for chunk in chunks() for part in (chunk[:16], chunk))
    return all(np.array_equal(part, np.rint(part)) for part in parts)


def value_range(chunks: Chunks, shape: Sequence[int] = ()) -> ValueRange:
    """Reads the tensor once. Its faintest peak is found only if its shape is given."""
    low, high, count, faintest = math.inf, -math.inf, 0, math.inf if shape else 0.0
    for chunk in chunks():
        if chunk.size and not math.isnan(low):
            least, most = float(chunk.min()), float(chunk.max())
            low, high = (least, least) if math.isnan(least) else (min(low, least), max(high, most))
            faintest = faintest and min(faintest, _faintest_peak(chunk, count, shape))
        count += chunk.size
    return ValueRange(low, high, count, faintest) if count else ValueRange(0.0, 0.0, 0)


def _faintest_peak(chunk: Floats, start: int, shape: Sequence[int]) -> float:
    """Looks at a few values of each row and each column, with the tensor seen as a matrix."""
    if start == 0 and chunk.size < _FEWEST_FOR_A_MATRIX:
        return float(np.abs(chunk).min())
    widths = accumulate(reversed(shape), operator.mul)
    width = next((each for each in widths if each >= _VALUES_SEEN), 1)
    places = np.arange(-start % width, chunk.size, width)[:, None] + np.arange(_VALUES_SEEN)
    faintest = np.abs(chunk.take(places, mode="clip")).max(axis=1).min(initial=math.inf)
    if start == 0:
        first_rows = chunk[: min(_VALUES_SEEN, chunk.size // width) * width].reshape(-1, width)
        faintest = min(faintest, np.abs(first_rows).max(axis=0, initial=0).min())
    return float(faintest)


def in_chunks(values: Floats, length: int = 2**17) -> Chunks:
    """Returns a function that yields the values, in pieces that fit the cache."""
    flat = values.reshape(-1)
    return lambda: (flat[start : start + length] for start in range(0, flat.size, length))
