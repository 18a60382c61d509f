"""Finding the smallest plan whose output error stays within a budget."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphhalf.core.model import Model
from graphhalf.core.plan import Choice, Plan, bytes_saved
from graphhalf.core.running import Feed
from graphhalf.core.weight import Weight
from graphhalf.errors import UsageError
from graphhalf.planning.allocation import Option, choose_rungs
from graphhalf.planning.calibration import fit_offsets
from graphhalf.planning.selection import Selection, make_plan, suits_8_bits, try_storage
from graphhalf.planning.sensitivity import ErrorMeter
from graphhalf.precision.codecs import FLOAT16, FLOAT32, UINT8
from graphhalf.precision.floats import Array
from graphhalf.support.progress import Progress, tracked

_MARGIN = 0.8  # of the budget: other inputs will not give the same error
_NEGLIGIBLE = 0.1  # of the budget: 1% of its square
_UNSEEN = 1e-4  # of the budget
_LEAST_ERROR = {UINT8: 0.02, FLOAT16: 0.002}  # of the budget
_MOST_FOR_FITTING, _MOST_FOR_TUNING, _MOST_FOR_RANKING, _MOST_FOR_SECOND_LOOK = 64, 32, 4, 12
_TUNING_ROUNDS, _WIDENING_ROUNDS = 5, 8
_OTHER_BUDGETS = (0.0, 0.125, 0.25, 0.5, 2.0, 4.0, np.inf)  # times the budget


class Split(NamedTuple):
    """Rounding that is fitted to a sample looks better on it than it is, so none has two jobs."""

    fitting: Sequence[Feed]
    tuning: Sequence[Feed]
    confirming: Sequence[Feed]


def split_feeds(feeds: Sequence[Feed]) -> Split:
    if len(feeds) < 2:
        raise UsageError(
            "--max-error needs at least 2 different --samples, since it confirms on some that it "
            "has not used. With 16 or more the result can be trusted."
        )
    order = np.random.default_rng(0).permutation(len(feeds))  # folders are often sorted by class
    shuffled = [feeds[index] for index in order]
    held_out = max(1, len(feeds) // 4)
    fitted = min(_MOST_FOR_FITTING, (len(feeds) - held_out) * 3 // 5 if len(feeds) >= 4 else 0)
    tuned = min(_MOST_FOR_TUNING, len(feeds) - held_out - fitted)
    return Split(shuffled[:fitted], shuffled[fitted : fitted + tuned], shuffled[fitted + tuned :])


class Point(NamedTuple):
    plan: Plan
    error: float
    """Measured on the tuning samples."""


def _candidates(weights: Sequence[Weight], selection: Selection) -> list[list[Choice]]:
    """For each weight, the ways to store it, from the smallest to float32."""
    ladders = []
    for half in make_plan(weights, selection, FLOAT16):
        weight, ladder = half.weight, [half]
        if half.codec is FLOAT16:
            ladder.append(Choice(weight, FLOAT32, "budget", "too sensitive for float16"))
        if half.reason not in ("keep", "not_selected") and suits_8_bits(weight):
            narrow = try_storage(weight, UINT8)
            if narrow.bytes_saved > half.bytes_saved:
                ladder[0] = _because(half, "too sensitive for 8 bits")
                ladder.insert(0, narrow)
        ladders.append([_because(ladder[0], "fits the budget"), *ladder[1:]])
    return ladders


def _because(choice: Choice, detail: str) -> Choice:
    return choice if choice.codec is FLOAT32 else replace(choice, reason="budget", detail=detail)


class Search:
    """Measures each weight alone, then widens those that remove most error per byte."""

    def __init__(
        self,
        model: Model,
        selection: Selection,
        split: Split,
        outputs: Sequence[str],
        budget: float,
        progress: Progress,
    ) -> None:
        self._budget, self._progress = budget, progress
        ladders = _candidates(model.weights, selection)
        progress("Loading the model", 0, 1)
        probe = model.probe([ladder[0].weight for ladder in ladders if len(ladder) > 1])
        self._meter = ErrorMeter(probe, split.tuning, outputs)
        self._measured: dict[tuple[int, ...], Point] = {}
        self._target = budget * _MARGIN

        needed = probe.needed_by(outputs, fed=split.tuning[0])
        ladders = [
            rungs if rungs[0].weight.name in needed else _unmeasured(rungs) for rungs in ladders
        ]
        movable = [
            c for rungs in ladders if len(rungs) > 1 for c in rungs if c.codec is not FLOAT32
        ]
        kernels = [choice.weight for choice in movable if choice.codec is UINT8]
        offsets = fit_offsets(kernels, probe, split.fitting, progress)

        first = ErrorMeter(probe, split.tuning[:_MOST_FOR_RANKING], outputs)
        others = [*split.tuning[_MOST_FOR_RANKING:], *split.fitting][:_MOST_FOR_SECOND_LOOK]
        meters = [first, ErrorMeter(probe, others, outputs)] if others else [first]
        options = {
            **self._measure([c for c in movable if c.codec is UINT8], offsets, meters),
            **self._measure([c for c in movable if c.codec is FLOAT16], {}, meters),
        }
        exact = np.zeros(len(outputs))
        self._ladders = [
            [options.get(choice, Option(choice, None, exact)) for choice in rungs]
            for rungs in ladders
        ]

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
        for factor in tracked(_OTHER_BUDGETS, "Trying other budgets", self._progress):
            self._point(factor * self._budget)
        # Plain float16 is what most users would compare with.
        self._at(tuple(int(len(r) > 1 and r[0].choice.codec is UINT8) for r in self._ladders))
        points = sorted(self._measured.values(), key=lambda p: (-bytes_saved(p.plan), p.error))
        frontier: list[Point] = []
        for point in points:
            if not frontier or point.error < frontier[-1].error:
                frontier.append(point)
        return frontier

    def _measure(
        self, choices: Sequence[Choice], offsets: Mapping[str, Array], meters: Sequence[ErrorMeter]
    ) -> dict[Choice, Option]:
        if not choices:
            return {}
        fitted = {c.weight.name: replace(c, offsets=offsets.get(c.weight.name)) for c in choices}
        values = {name: choice.decoded() for name, choice in fitted.items()}
        codec = choices[0].codec

        def report(done: int, total: int) -> None:
            self._progress(f"Measuring {codec.name}", done, total)

        # A weight behind a ReLU that is shut on a few samples can still matter on others.
        squared, unseen = {}, values
        for meter in meters:
            squared.update(meter.each(unseen, self._budget * _NEGLIGIBLE, report))
            floor = (self._budget * _UNSEEN) ** 2
            unseen = {name: values[name] for name in unseen if squared[name].max() < floor}
        # No error counts as none at all, so that a tighter target comes to widen these too.
        least = (self._budget * _LEAST_ERROR[codec]) ** 2
        return {
            choice: Option(fitted[name], values[name], np.maximum(squared[name], least))
            for choice, name in zip(choices, fitted, strict=True)
        }

    def _point(self, target: float) -> Point:
        return self._at(choose_rungs(self._ladders, target))

    def _at(self, rungs: tuple[int, ...]) -> Point:
        if rungs not in self._measured:
            chosen = [ladder[rung] for ladder, rung in zip(self._ladders, rungs, strict=True)]
            values = {o.choice.weight.name: o.values for o in chosen if o.values is not None}
            error = float(self._meter.errors(values).max())
            self._measured[rungs] = Point(tuple(option.choice for option in chosen), error)
        return self._measured[rungs]


def _unmeasured(ladder: Sequence[Choice]) -> list[Choice]:
    """A weight that the measured outputs do not need may still serve another output."""
    if ladder[0].weight.role == "unused":
        return [_because(ladder[0], "nothing reads it")]
    safe = next(choice for choice in ladder if choice.codec is not UINT8)
    return [_because(safe, "not measured, because --outputs do not depend on it")]
