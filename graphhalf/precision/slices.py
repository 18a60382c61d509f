"""Sums over each row or each channel of a tensor, which is read in chunks."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from graphhalf.precision.floats import Array, Floats


def slice_norms(chunks: Iterable[Floats], shape: Sequence[int], axes: Sequence[int]) -> Array:
    """The L2 norm of each slice. A slice holds the values that have the same index on `axes`."""
    squares, start = np.zeros(math.prod(shape[axis] for axis in axes)), 0
    for chunk in chunks:
        positions, slices = np.arange(start, start + chunk.size), np.zeros(chunk.size, int)
        for axis in axes:
            slices *= shape[axis]
            slices += positions // math.prod(shape[axis + 1 :]) % shape[axis]
        squares += np.bincount(slices, np.square(chunk, dtype=float), len(squares))
        start += chunk.size
    return np.sqrt(squares)


def root_mean_square(values: Array) -> float:
    """The typical size of the values."""
    return float(np.sqrt(np.mean(np.square(values))))
