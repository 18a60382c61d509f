"""Choosing levels so that rounding errors cancel in a layer's output.

The functions that return levels take and give arrays of channels x inputs x window.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from graphhalf.precision.floats import Array, Floats
from graphhalf.precision.grid import Grid

_BLOCK_VALUES = 2**16
_BLOCK_COLUMNS = 64


def round_cancelling(positions: Floats, lowest: int, highest: int) -> Array:
    """Needs no data (the idea of SQuant, arXiv 2202.07471).

    Neighbouring pixels are alike, and the inputs of a layer share a mean, so an error matters
    most through its sum over a window and over a channel. Flipping the roundings that are nearest
    to a tie brings those sums to zero at the least cost.
    """
    # A kernel is often stored transposed, and turning it is quick only for what fits the cache.
    levels = np.empty_like(positions, np.int16)
    rows = max(1, _BLOCK_VALUES // max(1, positions[0].size))
    for start in range(0, len(positions), rows):
        block = np.ascontiguousarray(positions[start : start + rows].copy("K"))
        nearest = np.rint(block)
        if block.shape[2] > 1:
            nearest += _flips(nearest - block)
            if block.shape[1] > 1:
                nearest += _flips_across_windows(nearest - block)
        else:
            nearest[..., 0] += _flips((nearest - block)[..., 0])
        levels[start : start + rows] = nearest.astype(np.int16).clip(lowest, highest)
    return levels


def _flips(errors: Array) -> Array:
    """Steps of one that bring each sum along the last axis to within a half of zero."""
    rows = errors.reshape(-1, errors.shape[-1])
    excess = np.rint(rows.sum(axis=1, keepdims=True, dtype=np.float64))
    direction = np.sign(excess).astype(np.float32)
    is_flipped = _largest(rows * direction, np.abs(excess[:, 0]).astype(int))
    return np.reshape(-direction * is_flipped, errors.shape)


def _largest(rows: Array, counts: Array) -> Array:
    """Marks that many values in each row: the largest, and of equal ones the first."""
    # Sorting whole rows is slow. The peaks of groups give a bar that few other values reach.
    depth = max(1, rows.shape[1] // (4 * max(1, counts.max())))
    groups = rows.shape[1] // depth
    peaks = rows[:, : depth * groups].reshape(-1, depth, groups).max(axis=1)
    peaks.sort()
    bars = np.where(counts, peaks[np.arange(len(rows)), -counts], np.inf)
    is_marked = rows >= bars[:, None]
    crowded = np.flatnonzero(np.count_nonzero(is_marked, axis=1) > counts)
    which, column = np.divmod(np.flatnonzero(is_marked[crowded]), rows.shape[1])
    row = crowded[which]
    rank = np.arange(len(row)) - np.searchsorted(row, row)
    spare = np.lexsort((-rows[row, column], row))[rank >= counts[row]]
    is_marked[row[spare], column[spare]] = False
    return is_marked


def _flips_across_windows(errors: Array) -> Array:
    """At most one more flip in each window, in those whose own sum suffers least from it."""
    of_window = _flips(errors.sum(axis=-1, dtype=np.float64))[..., None]
    cheapest = np.argmin(errors * of_window, axis=-1)[..., None]
    return np.asarray(of_window * (np.arange(errors.shape[-1]) == cheapest), np.float32)


class Compensation(NamedTuple):
    """For each group of channels, how an error in one input's value is made up for by the next."""

    order: Array
    shares: Floats
    residuals: Array
    """Groups x inputs: the energy of each that the inputs rounded after it cannot make up for."""

    @classmethod
    def for_inputs(cls, moments: Array) -> "Compensation":
        """`moments` holds each group's positive definite mean of x x^T over its inputs x."""
        # The inputs with most energy go first, while many are left to make up for them.
        order = np.argsort(-np.einsum("gii->i", moments), kind="stable")
        # With moments = U U^T and U upper triangular, the output error is the norm of U^T e, whose
        # entry i depends on the errors up to i only. So each level can bring one entry near zero.
        backwards = order[::-1]
        upper = np.linalg.cholesky(moments.take(backwards, 1).take(backwards, 2))[:, ::-1, ::-1]
        diagonal = np.einsum("gii->gi", upper)
        shares = (upper / diagonal[:, None, :]).astype(np.float32)
        residuals = np.square(diagonal)[:, np.argsort(order)]
        return cls(order, np.ascontiguousarray(shares.transpose(0, 2, 1)), residuals)


def compensate(
    columns: Floats, compensation: Compensation, rounded: Callable[[int, Array], Array]
) -> None:
    """Passes each error on to the values not yet rounded (the idea of GPTQ, arXiv 2210.17323).

    `columns` is channels x inputs. `rounded` is called once for each input, with its number and
    the values that are now wanted for it, as groups x channels. It returns what they become.
    """
    order, shares, _ = compensation
    groups, width, _ = shares.shape
    exact = np.ascontiguousarray(columns.reshape(groups, -1, width).transpose(0, 2, 1)[:, order])
    errors = np.zeros_like(exact)
    for start in range(0, width, _BLOCK_COLUMNS):
        stop = min(start + _BLOCK_COLUMNS, width)
        wanted = exact[:, start:stop] + shares[:, start:stop, :start] @ errors[:, :start]
        for i in range(start, stop):
            owed = (shares[:, i : i + 1, start:i] @ errors[:, start:i])[:, 0]
            errors[:, i] = exact[:, i] - rounded(int(order[i]), wanted[:, i - start] + owed)


def round_compensating(in_steps: Floats, compensation: Compensation, grid: Grid) -> Array:
    """Returns levels of the grid, chosen by `compensate`."""
    columns = in_steps.reshape(len(in_steps), -1)
    scales = np.ones(columns.shape[1], np.int8) if grid.input_scales is None else grid.input_scales
    levels = np.empty(columns.shape[::-1], np.int16)

    def rounded(column: int, wanted: Array) -> Array:
        nearest = grid.nearest(wanted / scales[column])
        levels[column] = nearest.ravel()
        return np.asarray(grid.value_of(nearest) * scales[column])

    compensate(columns * scales, compensation, rounded)
    return levels.T.reshape(in_steps.shape)
