"""What a codec must know of a tensor to tell whether it survives, and why it may not."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from graphhalf.precision.floats import Floats

Chunks = Callable[[], Iterable[Floats]]
"""Gives a tensor's values in flat pieces, anew at each call. A piece lasts until the next."""

FLOAT16_MAX = 65504.0
FLOAT16_MIN_NORMAL = 2.0**-14
FLOAT16_MIN_SUBNORMAL = 2.0**-24


@dataclass(frozen=True, slots=True)
class ValueRange:
    """The extremes of a tensor. Both are NaN if any value is."""

    low: float
    high: float
    count: int

    @property
    def peak(self) -> float:
        return max(abs(self.low), abs(self.high))

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)


@dataclass(frozen=True)
class Hazard:
    kind: Literal["overflow", "underflow", "non_finite", "inexact"]
    detail: str


NON_FINITE = Hazard("non_finite", "holds NaN or infinity")


class Demand(NamedTuple):
    """What a use asks of each single value, beyond the tensor's norm."""

    use: str
    """In words, as in "goes into a root"."""
    offset: float | None
    """It is added before the values have to be relatively near. None if they must be exact."""


COMPARED, ROUNDED = Demand("is compared", None), Demand("becomes integers", None)
DIVISOR, ROOT, LOGARITHM = "is divided by", "goes into a root", "goes into a logarithm"
VARIANCE = "is a variance"


def is_whole(chunks: Chunks) -> bool:
    """The first few values settle it for a trained kernel."""
    parts = (part for chunk in chunks() for part in (chunk[:16], chunk))
    return all(np.array_equal(part, np.rint(part)) for part in parts)


def value_range(chunks: Chunks) -> ValueRange:
    low, high, count = math.inf, -math.inf, 0
    for chunk in chunks():
        count += chunk.size
        if not chunk.size or math.isnan(low):
            continue
        least, most = float(chunk.min()), float(chunk.max())
        low, high = (least, least) if math.isnan(least) else (min(low, least), max(high, most))
    return ValueRange(low, high, count) if count else ValueRange(0.0, 0.0, 0)


def in_chunks(values: Floats, length: int = 2**17) -> Chunks:
    flat = values.reshape(-1)
    return lambda: (flat[start : start + length] for start in range(0, flat.size, length))
