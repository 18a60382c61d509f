"""The second moments of the inputs that each kernel sees on the samples."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graphhalf.core.running import Feed, Probe
from graphhalf.core.weight import Weight
from graphhalf.precision.floats import Array
from graphhalf.precision.layout import KernelLayout
from graphhalf.support.progress import Progress

_MOMENTS_AT_ONCE = 2**27
_PATCHES, _PATCHES_PER_FEED, _PATCHES_AT_ONCE = 2**16, 1024, 2048


class Moments(NamedTuple):
    """What the patches x that a kernel is applied to add up to."""

    sums: Array
    """The sum of x x^T, for each group of channels."""
    patches: float
    """Their number. Patches of unequal importance count as fewer."""


def moments_of(
    weights: Sequence[Weight],
    probe: Probe,
    feeds: Sequence[Feed],
    progress: Progress,
    importance: Sequence[Array] | None = None,
) -> Iterator[tuple[Weight, Moments]]:
    """Runs the model on the feeds, and yields the moments of each kernel that has usable ones.

    `importance` has a map for each feed: rows x columns of any size, which cover the whole image.
    A patch counts in proportion to the map's mean over its cell of the layer's input, or over the
    whole map if the layer has no image. The values are finite, not negative, and comparable
    between feeds. Without it, all patches count alike.
    """
    if importance is not None and len(importance) != len(feeds):
        raise ValueError("There must be one map of importance for each feed.")
    batches = list(_batches(weights))
    for number, batch in enumerate(batches):
        sums = _Sums(batch, max(1, min(_PATCHES_PER_FEED, _PATCHES // len(feeds))))
        for index, feed in enumerate(feeds):
            progress("Calibrating", number * len(feeds) + index, len(batches) * len(feeds))
            sums.add(probe, feed, None if importance is None else _checked(importance[index]))
        for weight, moments in sums.totals():
            if np.isfinite(moments.sums).all() and moments.sums.any():
                yield weight, moments


def _checked(importance: Array) -> Array:
    is_valid = importance.size and importance.min() >= 0 and np.isfinite(importance).all()
    if importance.ndim != 2 or not is_valid:
        raise ValueError("A map of importance has rows and columns of finite values, from zero up.")
    return importance


def _batches(weights: Sequence[Weight]) -> Iterator[list[Weight]]:
    batch, size = [], 0
    for weight in weights:
        batch.append(weight)
        size += weight.layout.columns**2
        if size > _MOMENTS_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class _Sums:
    """Patches wait until they are many, since adding to a large matrix costs the same for few."""

    def __init__(self, weights: Sequence[Weight], patches_per_feed: int) -> None:
        self._most = patches_per_feed
        self._sources = [(weight, each) for weight in weights for each in weight.layer_inputs()]
        self._waiting: dict[Weight, list[Array]] = {weight: [] for weight in weights}
        self._sums: dict[Weight, Array] = {}
        self._shares = {weight: np.zeros(2) for weight in weights}
        """The sum of the patches' shares, and that of their squares."""
        self._rng = np.random.default_rng(0)

    def add(self, probe: Probe, feed: Feed, importance: Array | None) -> None:
        tensors = list(dict.fromkeys(source.tensor for _, source in self._sources))
        activations = dict(zip(tensors, next(probe.run([feed], tensors, {})), strict=True))
        for weight, source in self._sources:
            values = activations[source.tensor]
            values = np.moveaxis(values, 1, -1) if source.channels_first else values
            if groups := _groups(values, weight.layout):
                self._add_patches(weight, np.atleast_2d(values), groups, importance)

    def totals(self) -> Iterator[tuple[Weight, Moments]]:
        for weight in self._waiting:
            self._flush(weight)
            if weight in self._sums:
                total, squares = self._shares[weight]
                yield weight, Moments(self._sums.pop(weight), total * (total / squares))

    def _add_patches(
        self, weight: Weight, values: Array, groups: int, importance: Array | None
    ) -> None:
        chosen, shares = self._choose(values.shape[:-1], importance)
        if not len(chosen):
            return
        patches = _patches(values, weight.layout.window, chosen).reshape(len(chosen), groups, -1)
        if importance is not None:
            patches = patches * np.sqrt(shares).astype(np.float32)[:, None, None]
        self._shares[weight] += shares.sum(), shares @ shares
        self._waiting[weight].append(np.ascontiguousarray(patches.transpose(1, 0, 2)))
        if sum(each.shape[1] for each in self._waiting[weight]) >= _PATCHES_AT_ONCE:
            self._flush(weight)

    def _choose(self, grid: tuple[int, ...], importance: Array | None) -> tuple[Array, Array]:
        """Returns random places of the grid, and the share with which each patch counts."""
        count = math.prod(grid)
        most = min(count, self._most)
        if importance is None:
            return self._rng.choice(count, most, replace=False), np.ones(most)
        plane = _resized(importance, *grid[1:]) if len(grid) == 3 else importance.mean()
        wanted = np.broadcast_to(plane, grid).ravel() * (most / count)
        # An important place is chosen more often, and counts for more only once that is certain.
        chances = np.minimum(wanted * (most / (wanted.sum() or 1)), 1)
        chosen = np.flatnonzero(self._rng.random(count) < chances)
        return chosen, wanted[chosen] / chances[chosen]

    def _flush(self, weight: Weight) -> None:
        if waiting := self._waiting[weight]:
            patches = np.concatenate(waiting, axis=1) if waiting[1:] else waiting[0]
            with np.errstate(all="ignore"):
                sums = patches.transpose(0, 2, 1) @ patches
                sums += self._sums.get(weight, 0)
            self._sums[weight] = sums
            waiting.clear()


def _groups(values: Array, layout: KernelLayout) -> int:
    """Returns the number of groups of channels, or zero if the kernel does not suit this input."""
    groups, remainder = divmod(values.shape[-1], layout.inputs)
    if not values.size or remainder or layout.channels % groups:
        return 0
    return groups if layout.window or groups == 1 else 0


def _patches(values: Array, window: tuple[int, ...], places: Array) -> Array:
    """Returns places x inputs x window. Strides are ignored, since they change little."""
    index = np.unravel_index(places, values.shape[:-1])
    if math.prod(window) > 1:
        padding = [(0, 0), *(((size - 1) // 2, size // 2) for size in window), (0, 0)]
        spatial = tuple(range(1, 1 + len(window)))
        values = sliding_window_view(np.pad(values, padding), window, spatial)
    return np.asarray(values[index])


def _resized(plane: Array, rows: int, columns: int) -> Array:
    """Averages over areas, so that a small peak is not lost."""

    def overlaps(new: int, old: int) -> Array:
        edges = np.linspace(0, old, new + 1)[:, None]
        return np.asarray(np.diff((edges - np.arange(old)).clip(0, 1), axis=0) * (new / old))

    return np.asarray(overlaps(rows, len(plane)) @ plane @ overlaps(columns, plane.shape[1]).T)
