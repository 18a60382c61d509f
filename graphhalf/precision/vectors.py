"""A kernel in the vector coding, as a file or a plan holds it.

The kernel is seen as a matrix with a row for each output channel. A *column* holds what all
channels apply to one input, at one place of the window or in one component of the window's basis.
Each column has a scale and a number of bits of its own.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from graphhalf.precision.codebooks import Stages, code_counts, decode_columns
from graphhalf.precision.floats import Array, Floats
from graphhalf.precision.layout import KernelLayout

DROPPED = -1
"""The group of a column that is not stored, and so is zero."""
COLUMN_UNIT = 2.0**-28
"""A column's scale is the fourth power of a byte, times this."""
_MOST_COMPONENTS = 16  # of all axes together, since each takes some nodes


@dataclass(frozen=True, eq=False)
class VectorCodes:
    """A kernel is `(decoded columns * column scales) @ basis * channel scales * step`."""

    layout: KernelLayout
    groups: tuple[Stages, ...]
    """The codebooks of each group of columns."""
    group_of_column: Array
    codes: Array
    """All bytes: for one group after another, an array of bytes x columns."""
    column_scales: Array
    """int8, from 0 to 127. See `column_scale`."""
    bases: tuple[Floats, ...]
    """Components x places along each axis of the window, exact in float16. It may be empty."""
    channel_scales: Floats
    """Exact in float16."""
    step: np.float32

    def grouped_codes(self) -> Iterator[tuple[Stages, Array]]:
        """Yields each group's codebooks, and its codes as bytes x columns."""
        start = 0
        for number, stages in enumerate(self.groups):
            columns = int(np.count_nonzero(self.group_of_column == number))
            size = columns * sum(code_counts(stages, self.layout.channels))
            yield stages, self.codes[start : start + size].reshape(-1, columns)
            start += size

    def positions(self) -> Array:
        """Returns where each column is stored, if the groups are put side by side.

        A dropped column takes the first position, and its scale is zero.
        """
        positions = np.argsort(np.argsort(self.group_of_column, kind="stable"))
        dropped = int(np.count_nonzero(self.group_of_column == DROPPED))
        return np.asarray(np.maximum(positions - dropped, 0))

    def decode(self) -> Floats:
        """Returns the kernel."""
        layout = self.layout
        groups = [decode_columns(x, stages, layout.channels) for stages, x in self.grouped_codes()]
        values = np.concatenate(groups, axis=1).take(self.positions(), axis=1)
        values *= column_scale(self.column_scales)
        if self.bases:
            values = values.reshape(-1, math.prod(layout.window)) @ window_basis(self.bases)
        values = values.reshape(layout.channels, -1)
        values *= (self.channel_scales * self.step)[:, None]
        return layout.as_stored(values)


def column_scale(stored: Array) -> Floats:
    """Decodes the scales of columns. A fourth power spans a wide range in fine enough steps."""
    return np.asarray(np.square(np.square(stored, dtype=np.float32)) * np.float32(COLUMN_UNIT))


def stored_column_scale(least: float) -> int:
    """Returns the byte of the smallest scale that reaches `least`, or else that of the largest."""
    return min(max(math.ceil((least / COLUMN_UNIT) ** 0.25), 1), 127)


def allows_basis(layout: KernelLayout) -> bool:
    """Returns whether a kernel is stored as channels x inputs x window, and the window is small."""
    is_in_order = layout.input_axes == (1,) and layout.order == tuple(sorted(layout.order))
    return is_in_order and len(layout.window) < sum(layout.window) <= _MOST_COMPONENTS


def window_basis(bases: Sequence[Floats]) -> Floats:
    """Returns components x places of a whole window, from the basis along each of its axes."""
    return np.asarray(reduce(np.kron, bases), np.float32)
