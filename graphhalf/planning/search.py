"""Finding the smallest plan whose output error stays within a budget."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from graphhalf.core.plan import Choice, Plan, bytes_saved
from graphhalf.core.running import Feed
from graphhalf.planning.allocation import Option, choose_rungs
from graphhalf.planning.calibration import Calibration
from graphhalf.planning.ladders import Ladder
from graphhalf.planning.sensitivity import ErrorMeter
from graphhalf.precision.codecs import FLOAT16, FLOAT32, UINT8
from graphhalf.precision.floats import Array
from graphhalf.support.progress import Progress, tracked

_MARGIN = 0.8  # of the budget: other inputs will not give the same error
_NEGLIGIBLE = 0.1  # of the budget: 1% of its square
_UNSEEN = 1e-4  # of the budget
_NOISE_OF_A_PROBE = 3e-6  # it may add in another order where a weight is swapped
_LEAST_ERROR_OF_LEVELS, _LEAST_ERROR_OF_FLOATS = 0.02, 0.002  # of the budget
_MOST_FOR_RANKING, _MOST_FOR_SECOND_LOOK = 4, 12
_MOST_RUNS = 128  # for each type, on the samples for ranking
_TUNING_ROUNDS, _WIDENING_ROUNDS = 5, 8
_OTHER_BUDGETS = (0.0, 0.125, 0.25, 0.5, 2.0, 4.0, np.inf)  # times the budget
_BITS_MEASURED = 5  # the error at other widths below 8 follows from that
_RUNGS_KEPT_DECODED = 4  # for each weight


class Point(NamedTuple):
    """A plan that the search has tried."""

    plan: Plan
    error: float
    """Measured on the tuning samples."""


class Search:
    """Measures each weight alone, then widens those that remove most error per byte."""

    def __init__(
        self,
        calibration: Calibration,
        fitting: Sequence[Feed],
        tuning: Sequence[Feed],
        meter_on: Callable[[Sequence[Feed]], ErrorMeter],
        budget: float,
        progress: Progress,
    ) -> None:
        """`meter_on` makes a meter for some feeds. Each error that it gives must fit the budget."""
        self._budget, self._progress = budget, progress
        self._meter = meter_on(tuning)
        self._measured: dict[tuple[int, ...], Point] = {}
        self._target = budget * _MARGIN

        ladders, fitted = calibration.ladders, calibration.fitted
        movable = [ladder for ladder in ladders if len(ladder) > 1]
        self._fitted, self._noise = fitted, calibration.noise
        remembered = lru_cache(_RUNGS_KEPT_DECODED * len(movable))
        self._values = remembered(lambda choice: fitted(choice).decoded())

        first = meter_on(tuning[:_MOST_FOR_RANKING])
        others = [*tuning[_MOST_FOR_RANKING:], *fitting[:_MOST_FOR_SECOND_LOOK]]
        others = others[:_MOST_FOR_SECOND_LOOK]
        meters = [first, meter_on(others)] if others else [first]
        errors = self._measure_packed(movable, meters)
        for codec in (UINT8, FLOAT16):
            choices = [choice for ladder in movable for choice in ladder if choice.codec is codec]
            errors |= self._measure(choices, meters)
        exact = self._meter.no_errors
        self._ladders = [[Option(c, errors.get(c, exact)) for c in ladder] for ladder in ladders]

    def attempts(self) -> Iterator[Point]:
        """The best plan, and then ever more careful ones, for as long as they are asked for."""
        yield self._best()
        yield from self._wider()

    def _best(self) -> Point:
        """Errors only nearly add up, so the target is tuned until the measured error fits."""
        goal, fitting = self._budget * _MARGIN, []
        for _ in tracked(range(_TUNING_ROUNDS), "Choosing", self._progress):
            point = self._point(self._target)
            if point.error <= goal:
                fitting.append((self._target, point))
            self._target *= float(np.clip(0.98 * goal / max(point.error, 1e-12), 0.25, 1.5))
        if not fitting:
            return next((p for p in self._wider() if p.error <= goal), self._point(0.0))
        self._target, point = max(fitting, key=lambda pair: bytes_saved(pair[1].plan))
        return point

    def _wider(self) -> Iterator[Point]:
        last = self._point(self._target)
        for attempt in range(1, _WIDENING_ROUNDS + 1):
            self._target *= 0.85**attempt if attempt < _WIDENING_ROUNDS else 0
            if (point := self._point(self._target)) is not last:
                yield point
            last = point

    def frontier(self) -> list[Point]:
        """Tries other budgets, and returns the plans that no other beats in both size and error."""
        for factor in tracked(_OTHER_BUDGETS, "Trying other budgets", self._progress):
            self._point(factor * self._budget)
        # Plain float16 is what most users would compare with.
        with_levels = (sum(o.choice.codec.has_levels for o in r[:-1]) for r in self._ladders)
        self._at(tuple(with_levels))
        points = sorted(self._measured.values(), key=lambda p: (-bytes_saved(p.plan), p.error))
        frontier: list[Point] = []
        for point in points:
            if not frontier or point.error < frontier[-1].error:
                frontier.append(point)
        return frontier

    def _measure_packed(
        self, ladders: Sequence[Ladder], meters: Sequence[ErrorMeter]
    ) -> dict[Choice, Array]:
        packed = ([c for c in ladder if c.codec.bits < 8] for ladder in ladders)
        around = {
            min(rungs, key=lambda c: abs(c.codec.bits - _BITS_MEASURED)): rungs
            for rungs in packed
            if rungs
        }
        return {
            choice: errors * self._noise(choice) / self._noise(measured)
            for measured, errors in self._measure(list(around), meters).items()
            for choice in around[measured]
        }

    def _measure(
        self, choices: Sequence[Choice], meters: Sequence[ErrorMeter]
    ) -> dict[Choice, Array]:
        if not choices:
            return {}
        codec = choices[0].codec
        values = {
            choice.weight.name: self._values(choice)
            for choice in tracked(choices, f"Rounding to {codec.name}", self._progress)
        }

        def report(done: int, total: int) -> None:
            self._progress(f"Measuring {codec.name}", done, total)

        # A weight behind a ReLU that is shut on a few samples can still matter on others.
        squared, unseen = {}, values
        for meter in meters:
            squared.update(meter.each(unseen, self._budget * _NEGLIGIBLE, report, _MOST_RUNS))
            floor = max(self._budget * _UNSEEN, _NOISE_OF_A_PROBE) ** 2
            unseen = {name: values[name] for name in unseen if squared[name].max() < floor}
        # No error counts as none at all, so that a tighter target comes to widen these too.
        least = _LEAST_ERROR_OF_LEVELS if codec.has_levels else _LEAST_ERROR_OF_FLOATS
        return {c: np.maximum(squared[c.weight.name], (self._budget * least) ** 2) for c in choices}

    def _point(self, target: float) -> Point:
        return self._at(choose_rungs(self._ladders, target))

    def _at(self, rungs: tuple[int, ...]) -> Point:
        if rungs not in self._measured:
            chosen = [
                ladder[rung].choice for ladder, rung in zip(self._ladders, rungs, strict=True)
            ]
            values = {
                choice.weight.name: self._values(choice)
                for choice, ladder in zip(chosen, self._ladders, strict=True)
                if len(ladder) > 1 and choice.codec is not FLOAT32
            }
            error = float(self._meter.errors(values).max())
            self._measured[rungs] = Point(tuple(map(self._fitted, chosen)), error)
        return self._measured[rungs]
