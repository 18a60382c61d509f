"""Finding the best model within --max-size, or the smallest that meets the limits."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count, takewhile

from graphhalf.core.plan import Plan
from graphhalf.errors import RunError
from graphhalf.jobs.checking import Checker
from graphhalf.jobs.searching import calibrate, load_probe, share_samples
from graphhalf.jobs.summary import Outcome
from graphhalf.metrics.metric import Limits
from graphhalf.planning.ladders import Ladder, ladders_of
from graphhalf.planning.selection import Selection
from graphhalf.planning.sensitivity import ErrorMeter
from graphhalf.planning.size_search import SizeSearch
from graphhalf.planning.split import MOST_FOR_TUNING, split_samples
from graphhalf.report.wording import has_limits
from graphhalf.request.request import SizeBudget
from graphhalf.results import Budget, TradeOff, Verification
from graphhalf.runtimes.base import by_output
from graphhalf.support.progress import tracked
from graphhalf.support.sizes import size_in_bytes
from graphhalf.support.text import percent
from graphhalf.verification.checking import is_numeric_failure
from graphhalf.verification.verifier import Verifier

_OTHER_SIZES = (0.8, 1.25, 2)  # times the budget
_MOST_FOR_THE_CURVE = 128
_USUAL_AGREEMENT, _USUAL_TOLERANCE = 0.8, 0.2
_RUNTIMES_DIFFER_BY = 0.02
_LIKELY_SHARE = 0.15  # of the original's size: where weights are measured if no size is given
_FINE_STEP, _COARSE_STEP = 1.04, 1.15
# Shares of what the limits allow. Other samples, or a new search, will not give the same figures.
_MARGIN_FOR_CHOOSING, _MARGIN_FOR_ADVICE = 0.8, 0.6


def search_within_size(budget: SizeBudget, selection: Selection, checker: Checker) -> Outcome:
    """Chooses each weight's storage on some of the samples, and checks the result on the rest."""
    job = _SizeJob(budget, selection, checker)
    if budget.size is None:
        return job.smallest_that_passes()
    return job.best_within(size_in_bytes(budget.size, checker.source.size))


class _SizeJob:
    def __init__(self, budget: SizeBudget, selection: Selection, checker: Checker) -> None:
        self._budget, self._checker, self._whole = budget, checker, checker.source.size
        split = split_samples(
            len(checker.verifier.samples), for_fewer_bits=True, chooses_size=budget.size is None
        )
        self._samples = share_samples(checker.verifier, split, with_mirrored=True)
        checker.verifier = self._samples.confirming
        ladders = ladders_of(checker.model.weights, selection, budget.min_bits, budget.zipped)
        self._ladders, self._probe = load_probe([*map(_worded_for_size, ladders)], checker)
        self._search = SizeSearch(self._ladders, self._size_of, budget.zipped, checker.progress)

    def best_within(self, allowed: int) -> Outcome:
        """Fills the size, and refuses the result if it is poor."""
        if self._search.smallest_size > allowed:
            return self._out_of_reach(allowed)
        self._measure_weights(allowed)
        plan = self._search.within(allowed)
        return self._judged(plan, self._checker.build_and_check(plan, find_cause=False), allowed)

    def smallest_that_passes(self) -> Outcome:
        """Bisects the sizes on the tuning samples, and then grows until the others confirm it."""
        search, checker, verifier = self._search, self._checker, self._checker.verifier
        self._measure_weights(int(max(_LIKELY_SHARE * self._whole, 1.5 * search.smallest_size)))
        sizes = list(self._sizes_from(search.smallest_size, _FINE_STEP))
        try_out, steps = self._trial_on(self._samples.tuning), count()

        def is_enough(size: float) -> bool:
            checker.progress("Choosing the size", next(steps), len(sizes).bit_length())
            return _has_room(try_out(search.near(size)), verifier.limits, _MARGIN_FOR_CHOOSING)

        place = bisect_left(sizes, True, hi=len(sizes) - 1, key=is_enough)
        for step in count(1):
            outcome = checker.build_and_check(plan := search.near(sizes[place]), find_cause=False)
            assert outcome.verification
            can_grow = not outcome.refusal and place < len(sizes) - 1
            if not (can_grow and is_numeric_failure(outcome.verification)):
                break
            place = min(place + step, len(sizes) - 1)
        return self._judged(plan, outcome, allowed=None)

    def _measure_weights(self, size: int) -> None:
        verifier, zipped = self._checker.verifier, self._budget.zipped
        feeds = list(self._samples.tuning.feeds[:MOST_FOR_TUNING])
        is_blind = verifier.metric.detection is not None and not verifier.finds_boxes
        metric = replace(verifier.metric, is_for_tolerance=is_blind)  # then its error decides
        meter = ErrorMeter(self._probe, feeds, verifier.original.signature.outputs, metric)
        calibration = calibrate(
            self._ladders, self._probe, self._samples.fitting, self._checker, zipped=zipped
        )
        self._search.measure(size, calibration, meter)

    def _judged(self, plan: Plan, outcome: Outcome, allowed: int | None) -> Outcome:
        """Adds what other sizes would give, and a refusal if the result misses a limit."""
        verifier, result = self._checker.verifier, outcome.verification
        assert result
        try_out = self._trial_on(replace(verifier, samples=verifier.samples[:_MOST_FOR_THE_CURVE]))
        chosen = try_out(plan)
        size = allowed or chosen.bytes
        others = dict.fromkeys(self._search.near(factor * size) for factor in _OTHER_SIZES)
        others.pop(plan, None)
        plans = tracked(list(others), "Trying other sizes", self._checker.progress)
        curve = tuple(sorted([chosen, *map(try_out, plans)], key=lambda point: point.bytes))
        outcome = outcome._replace(budget=Budget(None, chosen, curve, allowed, self._budget.zipped))
        if fault := outcome.refusal or _fault_besides_rounding(result, chosen.error):
            return outcome._replace(refusal=fault)

        error, agreement = _figures(result)
        limits = Limits(result.tolerance, result.min_agreement)
        limits = limits if has_limits(result) else _usual_limits(agreement)
        if not (shortfall := _shortfall(error, agreement, limits)):
            return outcome
        sizes = self._sizes_from(size * _COARSE_STEP, _COARSE_STEP) if allowed else ()
        larger = (try_out(self._search.near(each)) for each in sizes)
        safe = next((x for x in larger if _has_room(x, limits, _MARGIN_FOR_ADVICE)), None)
        remedy = f"--max-size {self._share(safe.bytes)}" if safe else "No size"
        remedy += " would pass"
        if not has_limits(result):
            remedy += "; --tolerance or --min-agreement sets another limit"
        refusal = f"at this size {shortfall}, so the model was not written. {remedy}."
        return outcome._replace(verification=replace(result, passed=False), refusal=refusal)

    def _trial_on(self, verifier: Verifier) -> Callable[[Plan], TradeOff]:
        """Returns a function that measures a plan in the probe, on the verifier's samples."""
        outputs, metric = verifier.original.signature.outputs, self._checker.verifier.metric
        exact = by_output(outputs, self._probe.run(verifier.feeds, outputs, {}))

        def try_out(plan: Plan) -> TradeOff:
            movable = (x for x, ladder in zip(plan, self._ladders, strict=True) if ladder[1:])
            values = {x.weight.name: x.decoded() for x in movable if x.is_change}
            try:
                got = by_output(outputs, self._probe.run(verifier.feeds, outputs, values))
            except RunError:  # a check inside the model can trip on rounded weights
                return TradeOff(self._size_of(plan), math.inf)
            checks = metric.compare(exact, got, Limits(math.inf), verifier.samples)
            errors = (math.inf if x.worst_error is None else x.worst_error for x in checks)
            agreements = (x.agreement for x in checks if x.agreement is not None)
            return TradeOff(self._size_of(plan), max(errors), min(agreements, default=None))

        return try_out

    def _out_of_reach(self, allowed: int) -> Outcome:
        budget, model, smallest = self._budget, self._checker.model, self._search.smallest_size
        share = self._share(smallest) + (" zipped" if budget.zipped else "")
        refusal = f"--max-size {budget.size} is out of reach. The smallest is {smallest:,} bytes"
        refusal += f", or {share}."
        if str(budget.size).isdigit() and allowed <= 100:
            refusal += f" A plain number counts bytes. Did you mean {allowed}%?"
        elif budget.ways_to_go_lower:
            refusal += f" To go lower, try {', or '.join(budget.ways_to_go_lower)}."
        if model.narrow_weights:
            refusal += " This model is shrunk already, so start from the original."
        figures = Budget(None, TradeOff(smallest, math.nan), (), allowed, budget.zipped)
        return Outcome(model.build(self._search.smallest), None, figures, refusal)

    def _size_of(self, plan: Plan) -> int:
        built = self._checker.model.build(plan)
        return self._checker.destination.bytes_of(built, self._budget.zipped)

    def _sizes_from(self, first: float, factor: float) -> Iterator[float]:
        """Yields rising sizes, up to one that holds every weight in float32."""
        last = max(first, 1.2 * self._whole)
        return takewhile(lambda size: size <= last, (first * factor**n for n in count()))

    def _share(self, size: int) -> str:
        """Rounded up, so that a file of that size fits it."""
        return f"{math.ceil(1000 * size / self._whole) / 10:g}%"


def _worded_for_size(ladder: Ladder) -> Ladder:
    """A weight may be wide only because some bytes were left over."""
    detail = "its share of the size"
    return [replace(each, detail=detail) if each.reason == "budget" else each for each in ladder]


def _figures(result: Verification) -> tuple[float, float | None]:
    """Returns the largest error and the least agreement, of any output in any runtime."""
    outputs = [output for check in result.runtimes for output in check.outputs]
    agreements = (x.agreement for x in outputs if x.agreement is not None)
    return max((x.worst_error or 0 for x in outputs), default=0), min(agreements, default=None)


def _usual_limits(agreement: float | None) -> Limits:
    return Limits(_USUAL_TOLERANCE) if agreement is None else Limits(math.inf, _USUAL_AGREEMENT)


def _shortfall(error: float, agreement: float | None, limits: Limits) -> str | None:
    """Returns which limit the figures miss, in words."""
    if agreement is not None and agreement < (limits.min_agreement or 0):
        return f"the agreement is only {agreement:.1%}"
    return f"the error is {percent(error)}" if error > limits.tolerance else None


def _has_room(point: TradeOff, limits: Limits, margin: float) -> bool:
    """Returns whether the point uses no more than that share of what the limits allow."""
    disagreement = 0 if point.agreement is None else 1 - point.agreement
    is_within = math.isfinite(point.error) and point.error <= margin * limits.tolerance
    return is_within and (
        limits.min_agreement is None or disagreement <= margin * (1 - limits.min_agreement)
    )


def _fault_besides_rounding(result: Verification, of_rounding: float) -> str | None:
    """Rounding may cost what it must, but freezing, converting and slimming may cost nothing."""
    own = (x for check in result.runtimes if check.runtime != "opencv" for x in check.outputs)
    error = max((output.worst_error or 0 for output in own), default=0)
    if error <= 2 * (of_rounding + (result.preparation_error or 0)) + _RUNTIMES_DIFFER_BY:
        return None
    return (
        f"the result is {percent(error)} off, and rounding explains only {percent(of_rounding)}, "
        "so it was not written. Try --dtype float32 --verify, to find the layer at fault."
    )
