"""Fitting each kernel's codes to the inputs that it sees on the samples."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from graphhalf.core.plan import Choice
from graphhalf.core.running import Feed, Probe
from graphhalf.core.weight import Weight
from graphhalf.planning.ladders import Ladder, is_usual_uint8
from graphhalf.planning.moments import Moments, moments_of
from graphhalf.precision.codecs import VECTOR, LevelCodec, vector_codec
from graphhalf.precision.floats import Array
from graphhalf.precision.layout import KernelLayout
from graphhalf.precision.rounding import Compensation, round_cancelling, round_compensating
from graphhalf.precision.vector_fitting import Fit, KernelTransform, basis_bytes
from graphhalf.precision.widths import Widths, rising_widths
from graphhalf.support.lazy import Spool
from graphhalf.support.progress import Progress

_MOST_COLUMNS = 5000  # the work grows with their cube
# Damping keeps the fit from leaning on correlations or quiet inputs that only the samples have.
_OWN_DAMPING, _MEAN_DAMPING = 0.02, 0.01
_DAMPING_FOR_FEW = 0.6  # times the inputs for each patch seen
_WEIGHT_OF_FLAT_INPUT = 2
# With fewer, the vector coding's bytes for each column, or its codebooks, cost more than it saves.
_FEWEST_CHANNELS, _FEWEST_VALUES_IN_ALL = 32, 2**17
# With fewer, an input that happens to be quiet gets too few bits. Only a basis makes up for that.
_FEWEST_FEEDS_WITHOUT_A_BASIS = 24


class _VectorRung(NamedTuple):
    transform: KernelTransform
    widths: Widths
    fit: Callable[[], Fit]


class Calibration:
    """Runs the model on some samples, and then fits any rung of a ladder to them."""

    def __init__(
        self,
        ladders: Sequence[Ladder],
        probe: Probe,
        feeds: Sequence[Feed],
        progress: Progress,
        *,
        zipped: bool = False,
        importance: Sequence[Array] | None = None,
    ) -> None:
        """`importance` weighs each feed and each place of its image. See `moments_of`."""
        self._spool, self._zipped = Spool(), zipped
        self._compensations: dict[Weight, Callable[[], Compensation]] = {}
        self._vector_rungs: dict[Choice, _VectorRung] = {}
        self.fitted = cache(self._fit)
        """Returns a rung with its codes. A kernel with unknown inputs is rounded without data."""
        self.noise = cache(self._noise)
        """Estimates the mean square of what a rung's codes do to a kernel, to compare rungs."""

        by_weight = {ladder[0].weight: ladder for ladder in ladders}
        fittable = [weight for weight, ladder in by_weight.items() if feeds and _can_fit(ladder)]
        for_vectors = {weight for weight in fittable if _suits_vectors(by_weight[weight])}
        if len(feeds) < _FEWEST_FEEDS_WITHOUT_A_BASIS:
            for_vectors = {weight for weight in for_vectors if basis_bytes(weight.layout)}
        if sum(weight.count for weight in for_vectors) < _FEWEST_VALUES_IN_ALL:
            for_vectors.clear()
        for weight, moments in moments_of(fittable, probe, feeds, progress, importance):
            has_few_levels = not is_usual_uint8(by_weight[weight][0])
            self._compensations[weight] = self._when_needed(moments, weight.layout, has_few_levels)
            if weight in for_vectors:
                by_weight[weight] = self._with_vector_rungs(by_weight[weight], moments)
        self.ladders = list(by_weight.values())
        """The ladders, with the vector coding below 8 bits for each kernel that it suits."""

    def _when_needed(
        self, moments: Moments, layout: KernelLayout, has_few_levels: bool
    ) -> Callable[[], Compensation]:
        read = self._spool.keep(moments)

        @cache
        def kept() -> Callable[[], Compensation]:
            damped = _damped(read(), layout, has_few_levels)
            return self._spool.keep(Compensation.for_inputs(damped))

        return lambda: kept()()

    def _with_vector_rungs(self, ladder: Ladder, moments: Moments) -> Ladder:
        weight = (lowest := ladder[0]).weight
        kernel, layout = weight.values(), weight.layout
        damped = _damped(moments, layout, has_few_levels=True)
        energies = np.einsum("gii->i", damped).reshape(layout.inputs, -1).mean(axis=1)
        transform = KernelTransform.for_kernel(kernel, layout, energies)
        fit = transform.fit(kernel, damped)
        kept, rungs = self._spool.keep(fit), list[Choice]()
        wider = [x for x in ladder if is_usual_uint8(x) or not x.codec.has_levels]
        fewest_bits = 1 if self._zipped else lowest.codec.bits
        for widths in rising_widths(transform.statistics(kernel, fit.compensation), self._zipped):
            codec = vector_codec(widths.bits)
            rung = Choice(weight, codec, "budget", lowest.detail)
            rung = replace(rung, size=widths.size + weight.overhead(codec))
            if round(widths.bits) >= fewest_bits and rung.bytes_saved > wider[0].bytes_saved:
                self._vector_rungs[rung] = _VectorRung(transform, widths, kept)
                rungs.append(rung)
        return [*rungs, *wider] if rungs else ladder

    def _noise(self, choice: Choice) -> float:
        if rung := self._vector_rungs.get(choice):
            return rung.widths.error or 1e-300
        assert isinstance(choice.codec, LevelCodec)
        return choice.codec.rounding_noise(choice.weight.values(), choice.rounding()) or 1e-300

    def _fit(self, choice: Choice) -> Choice:
        weight, codec, is_usual = choice.weight, choice.codec, is_usual_uint8(choice)
        if rung := self._vector_rungs.get(choice):
            vectors = rung.transform.encode(weight.values(), rung.widths, rung.fit())
            return replace(choice, vectors=vectors)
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


def _can_fit(ladder: Ladder) -> bool:
    weight = ladder[0].weight
    has_levels = len(ladder) > 1 and ladder[0].codec.has_levels
    return has_levels and bool(weight.layer_inputs()) and weight.layout.columns <= _MOST_COLUMNS


def _suits_vectors(ladder: Ladder) -> bool:
    """Levels suit a pruned kernel better, since they keep its zeros."""
    weight = ladder[0].weight
    return (
        not is_usual_uint8(ladder[0])
        and weight.barred.keys().isdisjoint(VECTOR.values())
        and weight.layout.channels >= _FEWEST_CHANNELS
        and 2 * int(np.count_nonzero(weight.values())) > weight.count
    )


def _damped(moments: Moments, layout: KernelLayout, has_few_levels: bool) -> Array:
    damped, own = moments.sums.astype(np.float64), _OWN_DAMPING
    if has_few_levels:
        own += _DAMPING_FOR_FEW * layout.columns / moments.patches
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
