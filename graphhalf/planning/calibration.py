"""Fitting a kernel's levels to the inputs that it sees on the samples."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graphhalf.core.plan import Choice
from graphhalf.core.running import Feed, Probe
from graphhalf.core.weight import Weight
from graphhalf.planning.ladders import Ladder
from graphhalf.precision.codecs import UINT8, LevelCodec
from graphhalf.precision.floats import Array
from graphhalf.precision.layout import KernelLayout
from graphhalf.precision.rounding import Compensation, round_cancelling, round_compensating
from graphhalf.support.lazy import Spool
from graphhalf.support.progress import Progress

_WIDEST_INPUT = 5000  # the work grows with its cube
_MOMENTS_AT_ONCE = 2**27
_PATCHES, _PATCHES_PER_FEED, _PATCHES_AT_ONCE = 2**16, 1024, 2048
# Damping keeps the fit from leaning on correlations or quiet inputs that only the samples have.
_OWN_DAMPING, _MEAN_DAMPING = 0.02, 0.01
_DAMPING_FOR_FEW = 0.6  # times the inputs for each patch seen
_WEIGHT_OF_FLAT_INPUT = 2


class _Moments(NamedTuple):
    sums: Array
    """For each group of channels, that of x x^T over the patches x that it is applied to."""
    patches: int


class Calibration:
    def __init__(
        self, ladders: Sequence[Ladder], probe: Probe, feeds: Sequence[Feed], progress: Progress
    ) -> None:
        lowest = {x[0].weight: x[0] for x in ladders if x[1:] and x[0].codec.has_levels and feeds}
        fittable = [w for w in lowest if w.layer_inputs() and _width(w.layout) <= _WIDEST_INPUT]
        self._compensations: dict[Weight, Callable[[], Compensation]] = {}
        spool, batches = Spool(), list(_batches(fittable))
        for number, batch in enumerate(batches):
            sums = _Sums(batch, min(_PATCHES_PER_FEED, _PATCHES // len(feeds)))
            for done, feed in enumerate(feeds, number * len(feeds)):
                progress("Calibrating", done, len(batches) * len(feeds))
                sums.add(probe, feed)
            for weight, moments in sums.totals():
                if np.isfinite(moments.sums).all() and moments.sums.any():
                    damped = _damped(moments, weight.layout, not _is_usual(lowest[weight]))
                    self._compensations[weight] = spool.keep(Compensation.for_inputs(damped))

    def fitted(self, choice: Choice) -> Choice:
        """With its levels chosen. A kernel whose inputs are unknown is rounded without data."""
        weight, codec, is_usual = choice.weight, choice.codec, _is_usual(choice)
        compensation = self._compensations.get(weight)
        if not isinstance(codec, LevelCodec) or (is_usual and not compensation):
            return choice
        values, layout = weight.values(), weight.layout
        grid = codec.grid(values, choice.rounding())
        if compensation:
            in_steps = layout.by_channel(grid.in_steps(values))
            levels = round_compensating(in_steps, compensation(), grid)
        else:
            positions = layout.by_channel(grid.positions(values))
            levels = round_cancelling(positions, grid.lowest, grid.highest)
        offsets = np.clip(layout.as_stored(levels) - grid.nearest_levels(values), -127, 127)
        return replace(choice, offsets=offsets.astype(np.int8), grid=None if is_usual else grid)


def _is_usual(choice: Choice) -> bool:
    """Whether it has the grid that `--dtype uint8` gives."""
    return choice.codec is UINT8 and choice.grid is None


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


class _Sums:
    """Patches wait until they are many, since adding to a large matrix costs the same for few."""

    def __init__(self, weights: Sequence[Weight], patches_per_feed: int) -> None:
        self._most = patches_per_feed
        self._sources = [(weight, each) for weight in weights for each in weight.layer_inputs()]
        self._waiting: dict[Weight, list[Array]] = {weight: [] for weight in weights}
        self._moments: dict[Weight, _Moments] = {}
        self._rng = np.random.default_rng(0)

    def add(self, probe: Probe, feed: Feed) -> None:
        tensors = list(dict.fromkeys(source.tensor for _, source in self._sources))
        activations = dict(zip(tensors, next(probe.run([feed], tensors, {})), strict=True))
        for weight, source in self._sources:
            values = activations[source.tensor]
            values = np.moveaxis(values, 1, -1) if source.channels_first else values
            if (patches := _patches(values, weight.layout, self._most, self._rng)) is not None:
                self._waiting[weight].append(patches)
                if sum(each.shape[1] for each in self._waiting[weight]) >= _PATCHES_AT_ONCE:
                    self._flush(weight)

    def totals(self) -> Iterator[tuple[Weight, _Moments]]:
        for weight in self._waiting:
            self._flush(weight)
            if weight in self._moments:
                yield weight, self._moments.pop(weight)

    def _flush(self, weight: Weight) -> None:
        if waiting := self._waiting[weight]:
            patches = np.concatenate(waiting, axis=1) if waiting[1:] else waiting[0]
            earlier, count = self._moments.get(weight, (0, 0))
            with np.errstate(all="ignore"):
                sums = patches.transpose(0, 2, 1) @ patches
                sums += earlier
            self._moments[weight] = _Moments(sums, count + patches.shape[1])
            waiting.clear()


def _patches(
    values: Array, layout: KernelLayout, most: int, rng: np.random.Generator
) -> Array | None:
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
    chosen = rng.choice(count, min(count, most), replace=False)
    picked = np.atleast_2d(values)[np.unravel_index(chosen, grid)]
    return np.ascontiguousarray(picked.reshape(len(chosen), groups, -1).transpose(1, 0, 2))


def _damped(moments: _Moments, layout: KernelLayout, for_few_levels: bool) -> Array:
    damped, own = moments.sums.astype(np.float64), _OWN_DAMPING
    if for_few_levels:
        own += _DAMPING_FOR_FEW * _width(layout) / moments.patches
        # Later layers average over the image, so an error counts most where the input is flat.
        places = math.prod(layout.window)
        split = damped.reshape(len(damped), layout.inputs, places, layout.inputs, places)
        split += (
            _WEIGHT_OF_FLAT_INPUT * np.einsum("giwjw->gij", split)[:, :, None, :, None] / places
        )
    diagonal = np.einsum("gii->gi", damped)
    floor = diagonal.mean(axis=1, keepdims=True)
    diagonal += own * diagonal + _MEAN_DAMPING * floor + (floor == 0)
    return damped
