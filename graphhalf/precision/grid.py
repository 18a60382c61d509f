"""8-bit grids: the 256 values that each channel of a kernel can take."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from graphhalf.precision.floats import Array, Floats
from graphhalf.precision.layout import KernelLayout

_TINY = np.finfo(np.float32).tiny
# A batch norm's variance is divided by the square of a scale, and should still fit float16.
_SMALLEST_SCALE = 2.0**-12
_BLOCK_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class Grid:
    """Level `n` stands for `n * step * scale`, with `n` from `lowest` to `highest`."""

    layout: KernelLayout
    step: np.float32
    lowest: int
    highest: int
    scales: Floats | None = None
    """One per channel. None for a per-tensor grid."""

    @property
    def steps(self) -> Array:
        """Broadcasts against the kernel."""
        if self.scales is None:
            return np.asarray(self.step)
        return (self.step * self.scales).reshape(self.layout.channel_shape)

    def positions(self, kernel: Floats) -> Floats:
        """Each value in steps: its level, before rounding."""
        return np.clip(kernel / self.steps, self.lowest, self.highest).astype(np.float32)

    def nearest_levels(self, kernel: Floats) -> Array:
        is_byte = self.lowest >= -128 and self.highest <= 127
        levels = np.empty(kernel.shape, np.int8 if is_byte else np.int16)
        # Dividing by infinity gives level 0 to a channel without a range.
        steps = np.broadcast_to(np.where(self.steps, self.steps, np.float32(np.inf)), kernel.shape)
        for block in _blocks(kernel.shape):
            with np.errstate(over="ignore"):
                positions = kernel[block] / steps[block]
            levels[block] = np.rint(positions.clip(self.lowest, self.highest, out=positions))
        return levels

    def decode(self, levels: Array) -> Floats:
        values = levels.astype(np.float32)
        values *= self.steps
        return values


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
    """Symmetric about zero, with scales that are at most 1 and exact in float16."""
    peaks = channel_peaks(kernel, layout)
    peak = peaks.max() or np.float32(1)
    exact = np.maximum(peaks / peak, _SMALLEST_SCALE)
    scales = exact.astype(np.float16)
    scales = np.where(scales < exact, np.nextafter(scales, np.float16(2)), scales)
    step = np.float32(max(peak / 127, _TINY / _SMALLEST_SCALE))
    return Grid(layout, step, -128, 127, scales.astype(np.float32))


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
