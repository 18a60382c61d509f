"""Giving each column of a kernel the bits that it earns. See `vectors.py` for the terms."""

import math
import zlib
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from graphhalf.precision.codebooks import UNIT, Stages, code_counts, decode_columns, encode_column
from graphhalf.precision.floats import Array
from graphhalf.precision.vectors import DROPPED

_NODE_BYTES_OF_A_STAGE, _NODES_ZIP_TO = 170, 0.25
_PRICES_TRIED = 100  # each lower by the root of two, which adds about a quarter of a bit
_MOST_BITS = 7.5


class Width(NamedTuple):
    """One way to code a column."""

    stages: Stages
    gain: float
    """Stretches the codebook beyond the values. Its outer entries then become rare, and zip."""
    reach: float
    """The largest value that it codes well, in `UNIT`s."""

    def scale(self, spread: Array | float, peak: Array | float) -> Array:
        """Returns the scale for a column of that root mean square and largest magnitude."""
        return np.asarray(np.maximum(self.gain * spread, peak / self.reach) / UNIT)


_FIXED_WIDTHS = (
    Width((8,), 1.0, 8),
    Width((4,), 1.0, 8),
    Width((3,), 1.05, 7),
    Width((2,), 1.05, 7),
    Width((2, 8), 1.05, 6),
    Width((2, 4), 1.05, 5.5),
    Width((2, 3), 1.05, 5.5),
    Width((1,), 0.4, 127 / UNIT),
)
_ZIPPED_WIDTHS = (
    Width((8,), 1.0, 8),
    Width((4,), 1.25, 6),
    Width((3,), 1.35, 6),
    Width((2,), 2.1, 7),
    Width((2,), 1.35, 7),
    Width((2, 8), 1.3, 6),
    Width((2, 4), 1.4, 5.5),
    Width((1,), 1.0, 127 / UNIT),
    Width((1,), 0.4, 127 / UNIT),
)


class ColumnStatistics(NamedTuple):
    """What decides the widths of a kernel's columns. Each array has a value for each column."""

    channels: int
    spreads: Array
    peaks: Array
    harms: Array
    """The squared error in the layer's output that a squared error of one in the column causes."""


class Widths(NamedTuple):
    """A width for each column of a kernel, and what that is expected to cost."""

    groups: tuple[Width, ...]
    group_of_column: Array
    bits: float
    """For each value, on average."""
    size: int
    """The bytes of the codes, and of the nodes for each group."""
    error: float
    """Squared, in the layer's output."""


def rising_widths(columns: ColumnStatistics, zipped: bool) -> Iterator[Widths]:
    """Yields the best widths for ever more bytes. This is known as reverse water-filling.

    If `zipped`, the bytes are counted after zlib.
    """
    widths = _ZIPPED_WIDTHS if zipped else _FIXED_WIDTHS
    errors = [np.square(columns.spreads, dtype=float)]  # of dropping the column
    sizes, overheads = [0.0], [0.0]
    for width in widths:
        noise, zips_to = _measured(width)
        errors.append(noise * np.square(width.scale(columns.spreads, columns.peaks), dtype=float))
        sizes.append(sum(code_counts(width.stages, columns.channels)) * (zips_to if zipped else 1))
        nodes = len(width.stages) * _NODE_BYTES_OF_A_STAGE
        overheads.append(nodes * (_NODES_ZIP_TO if zipped else 1))
    harm = np.array(errors) * columns.harms
    column_bytes, group_bytes = np.array(sizes), np.array(overheads)

    price, last = harm[0].max() * 8 / columns.channels, 0.0
    for _ in range(_PRICES_TRIED):
        chosen = _cheapest(harm + price * column_bytes[:, None], price * group_bytes)
        price /= math.sqrt(2)
        if (bits := 8 * float(column_bytes[chosen].mean()) / columns.channels) >= _MOST_BITS:
            return
        if bits > last:
            last, used = bits, np.unique(chosen[chosen > 0])
            yield Widths(
                groups=tuple(widths[number - 1] for number in used),
                group_of_column=np.where(chosen, used.searchsorted(chosen), DROPPED).astype("i1"),
                bits=bits,
                size=int(column_bytes[chosen].sum() + group_bytes[used].sum()),
                error=float(harm[chosen, np.arange(len(chosen))].sum()),
            )


def even_widths(columns: int) -> Widths:
    """Returns the fewest bits for every column. It serves a kernel that is all zeros."""
    return Widths(_FIXED_WIDTHS[:1], np.zeros(columns, np.int8), 1, 0, 0)


def _cheapest(costs: Array, overheads: Array) -> Array:
    """Picks a row of `costs` for each column, where each row in use adds its overhead once."""
    rows = np.unique(costs.argmin(axis=0))
    while len(rows) > 1:
        left = costs[rows]
        best, second = np.partition(left, 1, axis=0)[:2]
        worth = np.bincount(left.argmin(axis=0), second - best, len(rows)) - overheads[rows]
        if worth.min() >= 0:
            break
        rows = np.delete(rows, worth.argmin())
    return np.asarray(rows[costs[rows].argmin(axis=0)])


@cache
def _measured(width: Width) -> tuple[float, float]:
    """Returns the mean squared error at a scale of one, and the share of the bytes that zlib keeps.

    The values stand for a column of a trained kernel.
    """
    values = np.random.default_rng(0).standard_t(14, (96, 512))
    values /= width.scale(values.std(axis=1), np.abs(values).max(axis=1))[:, None]
    codes = encode_column(values.astype(np.float32).ravel(), width.stages)
    wrong = decode_columns(codes, width.stages, values.size) - values.ravel()
    return float(np.square(wrong).mean()), len(zlib.compress(codes.tobytes())) / codes.size
