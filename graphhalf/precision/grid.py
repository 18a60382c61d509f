"""Grids: the few values that each channel of a kernel can take."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from graphhalf.precision.floats import Array, Floats
from graphhalf.precision.layout import KernelLayout

_TINY, _HUGE = np.finfo(np.float32).tiny, np.finfo(np.float32).max
# A batch norm's variance is divided by the square of a scale, and should still fit float16.
_SMALLEST_SCALE = 2.0**-12
_BLOCK_VALUES = 2**18
LINEAR_TERM = np.float32(1 / 8)
"""On a bent grid, the outermost levels lie about seven times as far apart as the innermost."""
_REACHES_TRIED = np.geomspace(0.2, 1, 8, dtype=np.float32)  # of a channel's peak
# Fitting pushes values outwards, and clipping costs more in the output than in the kernel.
_HEADROOM = 1.2
_FEWEST_TO_SHARE_A_SCALE = 128
_COARSEST = 2  # times the root mean square, which leaves about one bit for each value


@dataclass(frozen=True, eq=False)
class Grid:
    """Level `n` stands for `n * step * scale`, with `n` from `lowest` to `highest`."""

    layout: KernelLayout
    step: np.float32
    lowest: int
    highest: int
    scales: Floats | None = None
    """One per channel. None for a per-tensor grid."""
    is_cubic: bool = False
    """Then `(x * x + LINEAR_TERM) * x` takes the place of `n`, where `x` is `n` over the
    count of levels. Trained values crowd around zero, and so do these levels."""
    input_scales: Array | None = None
    """Whole numbers that multiply the step too: one for each input and place in the window."""

    @cached_property
    def values_of_levels(self) -> Floats:
        """In steps, from the lowest level up."""
        levels = np.arange(self.lowest, self.highest + 1, dtype=np.float32)
        x = levels / np.float32(len(levels))
        return (x * x + LINEAR_TERM) * x if self.is_cubic else levels

    @property
    def steps(self) -> Array:
        """Broadcasts against the kernel."""
        if self.scales is None:
            return np.asarray(self.step)
        steps = (self.step * self.scales).reshape(self.layout.channel_shape)
        if self.input_scales is None:
            return steps
        return np.asarray(steps * self.layout.per_input(self.input_scales.astype(np.float32)))

    def in_steps(self, kernel: Floats) -> Floats:
        """Returns the kernel divided by its steps."""
        return np.asarray(kernel / self.steps, np.float32)

    def positions(self, kernel: Floats) -> Floats:
        """Each value's level, before rounding."""
        if not self.is_cubic:
            in_steps = self.in_steps(kernel)
            return in_steps.clip(self.lowest, self.highest, out=in_steps)
        levels = np.arange(self.lowest, self.highest + 1)
        return np.interp(self.in_steps(kernel), self.values_of_levels, levels).astype(np.float32)

    def nearest(self, in_steps: Array) -> Array:
        """The level that is nearest to each value."""
        if not self.is_cubic:
            return np.asarray(np.rint(np.clip(in_steps, self.lowest, self.highest)))
        return np.searchsorted(self._halfway, in_steps) + self.lowest

    def value_of(self, levels: Array) -> Floats:
        """In steps."""
        if not self.is_cubic:
            return levels.astype(np.float32)
        return self.values_of_levels.take(levels - self.lowest)

    def nearest_levels(self, kernel: Floats) -> Array:
        """Returns the number of the nearest level for each value."""
        is_byte = self.lowest >= -128 and self.highest <= 127
        levels = np.empty(kernel.shape, np.int8 if is_byte else np.int16)
        # Dividing by infinity gives level 0 to a channel without a range.
        steps = np.broadcast_to(np.where(self.steps, self.steps, np.float32(np.inf)), kernel.shape)
        for block in _blocks(kernel.shape):
            with np.errstate(over="ignore"):
                levels[block] = self.nearest(kernel[block] / steps[block])
        return levels

    def decode(self, levels: Array) -> Floats:
        """Returns the kernel that the levels stand for."""
        values = self.value_of(levels)
        values *= self.steps
        return values

    @cached_property
    def _halfway(self) -> Floats:
        return (self.values_of_levels[1:] + self.values_of_levels[:-1]) / 2


def per_tensor_grid(kernel: Floats, layout: KernelLayout) -> Grid:
    """Spans the kernel's range, with zero exactly on a level, which all runtimes decode alike."""
    low, high = min(float(kernel.min()), 0.0), max(float(kernel.max()), 0.0)
    if low == high:
        return Grid(layout, np.float32(1), 0, 255)
    below = round(255 * -low / (high - low))
    below = min(max(below, low < 0), 255 - (high > 0))
    step = max(-low / max(below, 1), high / max(255 - below, 1), float(_TINY))
    return Grid(layout, np.float32(step), -below, 255 - below)


def per_channel_grid(kernel: Floats, layout: KernelLayout) -> Grid:
    """Symmetric about zero."""
    return _reaching(channel_peaks(kernel, layout), 127, Grid(layout, np.float32(1), -128, 127))


def cubic_grid(kernel: Floats, layout: KernelLayout, bits: int) -> Grid:
    """Each channel gives up its largest values, as far as that brings the rest nearer."""
    bare = Grid(layout, np.float32(1), -(2 ** (bits - 1)), 2 ** (bits - 1) - 1, is_cubic=True)
    rows = layout.by_channel(kernel).reshape(layout.channels, -1)
    if has_input_scales(layout):
        spread = _spread((rows / np.maximum(_spread(rows), _TINY)[:, None]).T)
        scales = np.clip(np.rint(127 * spread / max(spread.max(), _TINY)), 1, 127)
        bare, rows = replace(bare, input_scales=scales.astype(np.int8)), rows / scales
    top, peaks = bare.values_of_levels[-1], np.abs(rows).max(axis=1)
    errors = np.empty((len(_REACHES_TRIED), len(rows)))
    for block in _row_blocks(rows):
        whole = rows[block] / np.maximum(peaks[block], _TINY)[:, None] * top
        for number, reach in enumerate(_REACHES_TRIED):
            wrong = bare.value_of(bare.nearest(whole / reach)) * reach - whole
            errors[number, block] = np.einsum("ij,ij->i", wrong, wrong)
    best = np.minimum(_REACHES_TRIED[errors.argmin(axis=0)] * _HEADROOM, 1)
    return _reaching(peaks * best, top, bare)


def has_input_scales(layout: KernelLayout) -> bool:
    """With few channels, they would cost more bits than they save."""
    return layout.channels >= _FEWEST_TO_SHARE_A_SCALE


def coarse_grids(kernel: Floats, layout: KernelLayout, per_channel: bool) -> Iterator[Grid]:
    """A byte for each value, of which ever more levels are used. The fewer, the better it zips.

    No value is clipped, since a rare level costs next to nothing.
    """
    rows = layout.by_channel(kernel).reshape(layout.channels if per_channel else 1, -1)
    peaks, bare = np.abs(rows).max(axis=1), Grid(layout, np.float32(1), -128, 127)
    reaches = 127 * _COARSEST * _spread(rows).astype(float)
    while np.mean(reaches > peaks) > 0.5 * np.mean(peaks > 0) and reaches.max() < _HUGE:
        grid = _reaching(np.maximum(peaks, reaches).astype(np.float32), 127, bare)
        yield grid if per_channel else replace(grid, scales=None)
        reaches /= math.sqrt(2)


def _spread(rows: Array) -> Floats:
    """The root mean square of each."""
    squares = np.einsum("ij,ij->i", rows, rows, dtype=float)
    return np.asarray(np.sqrt(squares / rows.shape[1]), np.float32)


def _reaching(reaches: Floats, top: float, bare: Grid) -> Grid:
    """With scales that are at most 1 and exact in float16. `top` is the highest level's value."""
    most = reaches.max() or np.float32(1)
    exact = np.maximum(reaches / most, _SMALLEST_SCALE)
    scales = exact.astype(np.float16)
    scales = np.where(scales < exact, np.nextafter(scales, np.float16(2)), scales)
    step = np.float32(min(max(most / top, _TINY / _SMALLEST_SCALE), _HUGE))
    return replace(bare, step=step, scales=scales.astype(np.float32))


def _row_blocks(rows: Array) -> Iterator[slice]:
    count = max(1, _BLOCK_VALUES // rows.shape[1])
    return (slice(start, start + count) for start in range(0, len(rows), count))


def channel_peaks(kernel: Floats, layout: KernelLayout) -> Floats:
    """The largest magnitude in each channel."""
    others = tuple(axis for axis in range(len(layout.shape)) if axis not in layout.channel_axes)
    shaped = kernel.reshape(layout.shape)
    return np.ravel(np.maximum(np.abs(shaped.max(axis=others)), np.abs(shaped.min(axis=others))))


def _blocks(shape: tuple[int, ...]) -> Iterator[tuple[int | slice, ...]]:
    """Small regions that cover a tensor, so that no temporary array is as large as it is."""
    axis, inner = len(shape) - 1, 1
    while axis and inner * shape[axis] <= _BLOCK_VALUES:
        axis, inner = axis - 1, inner * shape[axis]
    step = max(_BLOCK_VALUES // max(inner, 1), 1)
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*outer, slice(start, start + step))
