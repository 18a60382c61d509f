"""Fitting a kernel's 8-bit levels to the inputs that it sees on the samples."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graphhalf.core.running import Feed, Probe
from graphhalf.core.weight import Weight
from graphhalf.precision.codecs import UINT8
from graphhalf.precision.floats import Array
from graphhalf.precision.layout import KernelLayout
from graphhalf.precision.rounding import round_compensating
from graphhalf.support.progress import Progress

_WIDEST_INPUT = 5000  # the work grows with its cube
_MOMENTS_AT_ONCE = 2**27
_PATCHES_PER_FEED = 1024
# Damping keeps the fit from leaning on correlations or quiet inputs that only the samples have.
_OWN_DAMPING, _MEAN_DAMPING = 0.02, 0.01


def fit_offsets(
    weights: Sequence[Weight], probe: Probe, feeds: Sequence[Feed], progress: Progress
) -> dict[str, Array]:
    """For each kernel that can be fitted, how far its levels lie from the nearest ones."""
    fittable = [
        w for w in weights if w.layer_inputs() and _width(w.layout) <= _WIDEST_INPUT and feeds
    ]
    offsets: dict[str, Array] = {}
    for batch in _batches(fittable):
        progress("Calibrating", len(offsets), len(fittable))
        for weight, moments in _moments(batch, probe, feeds).items():
            progress("Calibrating", len(offsets), len(fittable))
            if np.isfinite(moments).all() and moments.any():
                offsets[weight.name] = _fit(weight, moments)
    return offsets


def _width(layout: KernelLayout) -> int:
    return layout.inputs * math.prod(layout.window)


def _batches(weights: Sequence[Weight]) -> Iterator[list[Weight]]:
    batch, size = [], 0
    for weight in weights:
        batch.append(weight)
        size += _width(weight.layout) ** 2
        if size > _MOMENTS_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _moments(weights: Sequence[Weight], probe: Probe, feeds: Sequence[Feed]) -> dict[Weight, Array]:
    """For each kernel, the sum of x x^T over the patches x that it is applied to."""
    sources = [(weight, source) for weight in weights for source in weight.layer_inputs()]
    tensors = list(dict.fromkeys(source.tensor for _, source in sources))
    sums: dict[Weight, Array] = {}
    rng = np.random.default_rng(0)
    for feed in feeds:
        activations = dict(zip(tensors, probe.run([feed], tensors, {})[0], strict=True))
        for weight, source in sources:
            values = activations[source.tensor]
            values = np.moveaxis(values, 1, -1) if source.channels_first else values
            if (patches := _patches(values, weight.layout, rng)) is not None:
                with np.errstate(all="ignore"):
                    sums[weight] = patches.transpose(0, 2, 1) @ patches + sums.get(weight, 0)
    return sums


def _patches(values: Array, layout: KernelLayout, rng: np.random.Generator) -> Array | None:
    """Groups x positions x (inputs x window), at random positions. Strides change nothing much."""
    window = layout.window
    groups, remainder = divmod(values.shape[-1], layout.inputs)
    if not values.size or remainder or layout.channels % groups or (groups > 1 and not window):
        return None
    if window:
        padding = [(0, 0), *(((size - 1) // 2, size // 2) for size in window), (0, 0)]
        spatial = tuple(range(1, 1 + len(window)))
        values = sliding_window_view(np.pad(values, padding), window, spatial)
    grid = values.shape[: values.ndim - len(window) - 1] or (1,)
    count = math.prod(grid)
    chosen = rng.choice(count, min(count, _PATCHES_PER_FEED), replace=False)
    picked = np.atleast_2d(values)[np.unravel_index(chosen, grid)]
    return np.ascontiguousarray(picked.reshape(len(chosen), groups, -1).transpose(1, 0, 2))


def _fit(weight: Weight, moments: Array) -> Array:
    values = weight.values()
    grid, layout = UINT8.grid(values, weight.rounding()), weight.layout
    positions = grid.positions(values)

    damped = moments.astype(np.float64)
    diagonal = np.einsum("gii->gi", damped)
    floor = diagonal.mean(axis=1, keepdims=True)
    diagonal += _OWN_DAMPING * diagonal + _MEAN_DAMPING * floor + (floor == 0)

    levels = round_compensating(layout.by_channel(positions), damped, grid.lowest, grid.highest)
    return np.asarray(np.clip(layout.as_stored(levels) - np.rint(positions), -127, 127), np.int8)
