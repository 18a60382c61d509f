"""Rounding flat float32 to the bits of a 16-bit float, to nearest with ties to even, and back."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from graphhalf.support.optional import is_installed, require

Array = NDArray[Any]
Floats = NDArray[np.float32]
Bits = NDArray[np.uint16]
_FEWEST_FOR_SIMD = 512


def to_float16(values: Floats) -> Bits:
    """Returns the bits of the nearest float16 values."""
    is_small = values.size < _FEWEST_FOR_SIMD
    return _to_float16_with_numpy(values) if is_small else _float16_encoder()(values)


def from_float16(bits: Bits) -> Floats:
    """Returns the values that float16 bits stand for."""
    return bits.view(np.float16).astype(np.float32)


def from_bfloat16(bits: Bits) -> Floats:
    """Returns the values that bfloat16 bits stand for."""
    return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)


def to_bfloat16(values: Floats) -> Bits:
    """Returns the bits of the nearest bfloat16 values."""
    bits = values.view(np.uint32)
    nearest = bits >> 16  # in place from here on, which is more than twice as fast
    nearest &= 1
    nearest += 0x7FFF
    nearest += bits
    nearest >>= 16
    if (is_nan := np.isnan(values)).any():  # rounding could carry a NaN over into infinity
        nearest[is_nan] = (bits[is_nan] >> 16) & 0x8000 | 0x7FC0
    return nearest.astype(np.uint16)


def _to_float16_with_numpy(values: Floats) -> Bits:
    with np.errstate(over="ignore", invalid="ignore"):
        return values.astype(np.float16).view(np.uint16)


def _to_float16_with_simd(values: Floats) -> Bits:
    if np.isnan(values.min()):  # the two differ in the payload of a NaN
        return _to_float16_with_numpy(values)
    halves = np.empty(values.shape, np.float16)
    require("numkong").astype(values, "float16", out=halves)
    return halves.view(np.uint16)


@cache
def _float16_encoder() -> Callable[[Floats], Bits]:
    has_simd = is_installed("numkong") and hasattr(require("numkong"), "astype")
    return _to_float16_with_simd if has_simd else _to_float16_with_numpy
