"""Finding the most faithful plan whose file fits a size."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

from graphhalf.core.plan import Choice, Plan
from graphhalf.planning.allocation import least_error_within
from graphhalf.planning.calibration import Calibration
from graphhalf.planning.ladders import Ladder, zipped_bytes
from graphhalf.planning.sensitivity import ErrorMeter
from graphhalf.precision.codecs import FLOAT16, VectorCodec
from graphhalf.precision.floats import Floats
from graphhalf.support.progress import Progress, tracked

_MEASURING_ROUNDS, _SIZING_ROUNDS = 3, 8
_NEGLIGIBLE, _LEAST_ERROR = 0.02, 0.001  # of the error of all weights together
_NEAR_ENOUGH = 0.002  # of the size
_PROPORTIONAL_BELOW = 0.1  # a larger error in the outputs may have saturated


class SizeSearch:
    """Measures each kernel alone at the width that it is likely to get, and infers the others."""

    def __init__(
        self,
        ladders: Sequence[Ladder],
        size_of: Callable[[Plan], int],
        zipped: bool,
        progress: Progress,
    ) -> None:
        """`size_of` counts the bytes that would really be written."""
        self._size_of, self._zipped, self._progress = size_of, zipped, progress
        self._size = cache(self._estimated_size)
        self._use(ladders)
        lowest = tuple(sizes.index(min(sizes)) for sizes in self._sizes)
        self.smallest = self._choices(lowest)
        """The smallest plan, which is not fitted to any samples."""
        self.smallest_size = size_of(self.smallest)
        self._besides: float = self.smallest_size - self._estimate(lowest)
        self._measured: dict[Choice, float] = {}

    def measure(self, size: int, calibration: Calibration, meter: ErrorMeter) -> None:
        """Finds how much error each weight causes, near that size. Call it before the others."""
        self._use(calibration.ladders)
        self._fitted, self._noise = calibration.fitted, calibration.noise
        movable = [ladder for ladder in self._ladders if len(ladder) > 1]

        def measure_each(choices: Sequence[Choice], stage: str) -> None:
            values, report = self._values(choices, stage), partial(self._progress, stage)
            squared = meter.each(values, whole * _NEGLIGIBLE, report)
            for choice in choices:
                # A kernel that these samples never wake must not look free.
                least = (whole * _LEAST_ERROR) ** 2 if choice.codec.has_levels else 0
                self._measured[choice] = max(float(squared[choice.weight.name].sum()), least)

        likely = self._evenly(size, movable)
        whole = float(meter.errors(self._values(likely, "Rounding")).max()) or 1e-9
        measure_each(
            [c for each in movable for c in each if c.codec is FLOAT16], "Measuring float16"
        )
        for number in range(1, _MEASURING_ROUNDS + 1):
            new = [c for c in likely if c.codec.has_levels and not self._is_known(c)]
            measure_each(new, f"Measuring, round {number} of {_MEASURING_ROUNDS}")
            chosen = zip(self._choices(self._allocate(size)), self._ladders, strict=True)
            likely = [choice for choice, ladder in chosen if len(ladder) > 1]

    def near(self, size: float) -> Plan:
        """Returns the best plan for a size, without building a file to check that it fits."""
        return self._plan(self._allocate(size))

    def within(self, size: int) -> Plan:
        """Returns the best plan that fits. Sizes are estimates, so files are built and counted."""
        best, best_size, tried = self.smallest, 0, set()
        for attempt in range(_SIZING_ROUNDS):
            margin = 0 if best_size else size * _NEAR_ENOUGH * (2**attempt - 1) / 2
            if (rungs := self._allocate(size - margin)) in tried and best_size:
                break
            tried.add(rungs)
            real = self._size_of(plan := self._plan(rungs))
            self._besides = real - self._estimate(rungs)
            if best_size < real <= size:
                best, best_size = plan, real
            if size - best_size < size * _NEAR_ENOUGH:
                break
        return best

    def _use(self, ladders: Sequence[Ladder]) -> None:
        self._ladders = ladders
        self._sizes = [
            [self._size(choice, is_fixed=len(ladder) == 1) for choice in ladder]
            for ladder in tracked(ladders, "Sizing", self._progress)
        ]

    def _estimated_size(self, choice: Choice, is_fixed: bool) -> int:
        if self._zipped and not is_fixed:
            return zipped_bytes(choice)
        return choice.weight.stored_bytes - choice.bytes_saved

    def _is_known(self, choice: Choice) -> bool:
        """The vector coding predicts its errors well, so one small error tells all the others."""
        return choice in self._measured or (
            isinstance(choice.codec, VectorCodec)
            and any(
                other.weight is choice.weight and squared < _PROPORTIONAL_BELOW**2
                for other, squared in self._measured.items()
                if isinstance(other.codec, VectorCodec)
            )
        )

    def _evenly(self, size: int, movable: Sequence[Ladder]) -> list[Choice]:
        """For each kernel, the levels that come nearest to an equal share of the size."""
        share = (size - self._besides) / max(1, sum(sizes[-1] for sizes in self._sizes))
        sizes = {each[0]: sizes for each, sizes in zip(self._ladders, self._sizes, strict=True)}

        def nearest(ladder: Ladder) -> Choice:
            own = dict(zip(ladder, sizes[ladder[0]], strict=True))
            rungs = [choice for choice in ladder if choice.codec.has_levels] or ladder[:1]
            return min(rungs, key=lambda choice: abs(own[choice] - share * own[ladder[-1]]))

        return [*map(nearest, movable)]

    def _allocate(self, size: float) -> tuple[int, ...]:
        errors = [[self._error(choice, ladder) for choice in ladder] for ladder in self._ladders]
        return least_error_within(self._sizes, errors, size - self._besides)

    def _error(self, choice: Choice, ladder: Ladder) -> float:
        """Returns a rung's squared error, inferred from the nearest rung that was measured."""
        known = [each for each in ladder if each.codec.has_levels and each in self._measured]
        if not (choice.codec.has_levels and known):
            return self._measured.get(choice, 0.0)
        ratios = {each: self._noise(choice) / self._noise(each) for each in known}
        nearest = min(known, key=lambda each: abs(math.log(ratios[each])))
        return self._measured[nearest] * ratios[nearest]

    def _values(self, choices: Sequence[Choice], stage: str) -> dict[str, Floats]:
        steps = tracked(choices, stage, self._progress)
        return {choice.weight.name: self._fitted(choice).decoded() for choice in steps}

    def _plan(self, rungs: Sequence[int]) -> Plan:
        return tuple(map(self._fitted, tracked(self._choices(rungs), "Rounding", self._progress)))

    def _choices(self, rungs: Sequence[int]) -> Plan:
        return tuple(ladder[rung] for ladder, rung in zip(self._ladders, rungs, strict=True))

    def _estimate(self, rungs: Sequence[int]) -> int:
        return sum(sizes[rung] for sizes, rung in zip(self._sizes, rungs, strict=True))
