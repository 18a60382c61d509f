"""The range guard: whether a tensor survives a narrower type."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from graphhalf.precision.floats import Floats, HalfType, rounded

Chunks = Callable[[], Iterable[Floats]]
"""Gives a tensor's values in flat pieces, anew at each call. A piece lasts until the next."""

FLOAT16_MAX = 65504.0
FLOAT16_MIN_NORMAL = 2.0**-14
FLOAT16_MIN_SUBNORMAL = 2.0**-24

# The smallest magnitudes that round to infinity.
_OVERFLOWS_FROM = {"float16": 65520.0, "bfloat16": (2 - 2.0**-8) * 2.0**127}
# Below the normal range, rounding moves a value by up to half of the smallest subnormal.
_UNDERFLOW_STEP = {"float16": FLOAT16_MIN_SUBNORMAL / 2, "bfloat16": 2.0**-134}
# Plain rounding costs at most 0.05% in float16 and 0.4% in bfloat16; more than this is underflow.
_MOST_LOSS = 0.01


@dataclass(frozen=True)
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
    kind: Literal["overflow", "underflow", "non_finite"]
    detail: str


NON_FINITE = Hazard("non_finite", "holds NaN or infinity")


def value_range(chunks: Chunks) -> ValueRange:
    low, high, count = math.inf, -math.inf, 0
    for chunk in chunks():
        count += chunk.size
        if not chunk.size or math.isnan(low):
            continue
        least, most = float(chunk.min()), float(chunk.max())
        low, high = (least, least) if math.isnan(least) else (min(low, least), max(high, most))
    return ValueRange(low, high, count) if count else ValueRange(0.0, 0.0, 0)


def find_hazard(chunks: Chunks, dtype: HalfType, extremes: ValueRange) -> Hazard | None:
    """Why the tensor must not be stored as `dtype`, if there is a reason.

    Underflow is judged on the whole tensor: many trained kernels hold tiny values that round to
    zero and do no harm.
    """
    if not extremes.is_finite:
        return NON_FINITE
    if extremes.peak >= _OVERFLOWS_FROM[dtype]:
        return Hazard("overflow", f"its largest value, {extremes.peak:.6g}, overflows {dtype}")
    # The norm is at least the peak, which clears most tensors without reading them again.
    if _UNDERFLOW_STEP[dtype] * math.sqrt(extremes.count) < _MOST_LOSS / 2 * extremes.peak:
        return None
    loss = rounding_error(chunks, dtype)
    if loss > _MOST_LOSS:
        return Hazard("underflow", f"would lose {loss:.0%} of its magnitude to {dtype} underflow")
    return None


def hazard_of(values: Floats, dtype: HalfType) -> Hazard | None:
    """`find_hazard` for a tensor that is in memory."""
    chunks = in_chunks(values)
    return find_hazard(chunks, dtype, value_range(chunks))


def in_chunks(values: Floats, length: int = 2**17) -> Chunks:
    flat = values.reshape(-1)
    return lambda: (flat[start : start + length] for start in range(0, flat.size, length))


def rounding_error(chunks: Chunks, dtype: HalfType) -> float:
    """The relative L2 error of storing the tensor as `dtype`."""
    lost = whole = 0.0
    for chunk in chunks():
        exact = chunk.astype(np.float64)
        lost += float(np.square(exact - rounded(chunk, dtype)).sum())
        whole += float(np.square(exact).sum())
    return math.sqrt(lost / whole) if whole else 0.0
