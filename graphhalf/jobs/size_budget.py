"""Running a search for a budget, and confirming it. Only here is anything built twice."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, takewhile

import numpy as np

from graphhalf.core.plan import Plan, bytes_saved
from graphhalf.core.running import Feed, Probe, Run
from graphhalf.errors import RunError
from graphhalf.jobs.checking import Checker
from graphhalf.jobs.summary import Outcome
from graphhalf.metrics.metric import Limits
from graphhalf.metrics.relative_error import RelativeError
from graphhalf.planning.calibration import Calibration
from graphhalf.planning.ladders import Ladder, ladders_of, only_if_needed
from graphhalf.planning.search import Point, Search
from graphhalf.planning.selection import Selection
from graphhalf.planning.sensitivity import ErrorMeter
from graphhalf.planning.size_search import SizeSearch
from graphhalf.planning.split import split_samples
from graphhalf.request.request import ErrorBudget, SizeBudget
from graphhalf.results import Budget, TradeOff, Verification
from graphhalf.runtimes.base import by_output
from graphhalf.support.lazy import Lazy, spooled
from graphhalf.support.progress import tracked
from graphhalf.support.sizes import size_in_bytes
from graphhalf.support.text import percent
from graphhalf.verification.checking import is_numeric_failure
from graphhalf.verification.verifier import Verifier

_OTHER_SIZES = (0.8, 1.25, 2)  # times the budget
_MOST_FOR_THE_CURVE = 128
_USUAL_LIMITS = Limits(tolerance=0.2, min_agreement=0.8)
_MARGIN = 0.6
_RUNTIMES_DIFFER_BY = 0.02


def search_budget(
    budget: ErrorBudget | SizeBudget, selection: Selection, checker: Checker
) -> Outcome:
    """Chooses each weight's storage on some of the samples, and checks the result on the rest."""
    if isinstance(budget, ErrorBudget):
        return _within_error(budget, selection, checker)
    return _within_size(budget, selection, checker)


def _within_error(budget: ErrorBudget, selection: Selection, checker: Checker) -> Outcome:
    fitting, tuning, verifier = _split_samples(checker.verifier, for_fewer_bits=budget.min_bits < 8)
    checker.verifier, outputs = verifier, verifier.original.signature.outputs
    ladders, probe = _probed(ladders_of(checker.model.weights, selection, budget.min_bits), checker)
    calibration = Calibration(ladders, probe, fitting, checker.progress)
    meter_on = partial(ErrorMeter, probe, outputs=outputs, metric=RelativeError())
    search = Search(calibration, fitting, tuning, meter_on, verifier.tolerance, checker.progress)
    for chosen in search.attempts():
        outcome = checker.build_and_check(chosen.plan, find_cause=False)
        result = outcome.verification
        assert result
        if outcome.refusal or not is_numeric_failure(result):  # wider weights would not help
            break

    def trade_off(other: Point) -> TradeOff:
        # Overheads are estimates, so sizes are interpolated through the one that was built.
        size = outcome.built.size + bytes_saved(chosen.plan) - bytes_saved(other.plan)
        return TradeOff(size, other.error)

    curve = tuple(map(trade_off, search.frontier()))
    return outcome._replace(budget=Budget(verifier.tolerance, trade_off(chosen), curve))


def _within_size(budget: SizeBudget, selection: Selection, checker: Checker) -> Outcome:
    model, progress, whole = checker.model, checker.progress, checker.source.size
    allowed, zipped = size_in_bytes(budget.size, whole), budget.zipped
    fitting, tuning, verifier = _split_samples(checker.verifier, for_fewer_bits=True)
    checker.verifier = verifier
    ladders = ladders_of(model.weights, selection, budget.min_bits, zipped)
    ladders, probe = _probed([*map(_worded_for_size, ladders)], checker)

    def size_of(plan: Plan) -> int:
        return checker.destination.bytes_of(model.build(plan), zipped)

    search = SizeSearch(ladders, size_of, zipped, progress)
    if search.smallest_size > allowed:
        figures = Budget(None, TradeOff(search.smallest_size, math.nan), (), allowed, zipped)
        refusal = _out_of_reach(budget, search.smallest_size, whole)
        if model.narrow_weights:
            refusal += " This model is shrunk already, so start from the original."
        return Outcome(model.build(search.smallest), None, figures, refusal)
    meter = ErrorMeter(probe, tuning, verifier.original.signature.outputs, verifier.metric)
    search.measure(allowed, Calibration(ladders, probe, fitting, progress, zipped=zipped), meter)
    plan = search.within(allowed)

    others = dict.fromkeys(search.near(factor * allowed) for factor in _OTHER_SIZES)
    plans = tracked([plan, *(x for x in others if x != plan)], "Trying other sizes", progress)
    points = list(_trade_offs(plans, ladders, size_of, probe, verifier))
    curve = tuple(sorted(points, key=lambda point: point.bytes))
    outcome = checker.build_and_check(plan, find_cause=False)
    outcome = outcome._replace(budget=Budget(None, points[0], curve, allowed, zipped))
    sizes = takewhile(lambda size: size < 1.2 * whole, (allowed * 1.15**n for n in count(1)))
    larger = _trade_offs(map(search.near, sizes), ladders, size_of, probe, verifier)
    return _refused_if_poor(outcome, points[0].error, larger, whole)


def _refused_if_poor(
    outcome: Outcome, rounding_error: float, larger: Iterator[TradeOff], whole: int
) -> Outcome:
    """`larger` measures ever larger sizes, so that a refusal can name one that would pass."""
    result = outcome.verification
    assert result
    if fault := outcome.refusal or _fault_besides_rounding(result, rounding_error):
        return outcome._replace(refusal=fault)
    has_limits = math.isfinite(result.tolerance) or result.min_agreement is not None
    limits = Limits(result.tolerance, result.min_agreement) if has_limits else _USUAL_LIMITS
    if not (shortfall := _shortfall(result, limits)):
        return outcome
    safe = next((point for point in larger if _has_room(point, limits)), None)
    remedy = f"--max-size {_share(safe.bytes, whole)} would pass" if safe else "No size would pass"
    if not has_limits:
        remedy += "; --tolerance or --min-agreement sets another limit"
    refusal = f"at this size {shortfall}, so the model was not written. {remedy}."
    return outcome._replace(verification=replace(result, passed=False), refusal=refusal)


def _worded_for_size(ladder: Ladder) -> Ladder:
    """A weight may be wide only because some bytes were left over."""
    detail = "its share of the size"
    return [replace(each, detail=detail) if each.reason == "budget" else each for each in ladder]


def _trade_offs(
    plans: Iterable[Plan],
    ladders: Sequence[Ladder],
    size_of: Callable[[Plan], int],
    probe: Probe,
    verifier: Verifier,
) -> Iterator[TradeOff]:
    verifier = replace(verifier, samples=verifier.samples[:_MOST_FOR_THE_CURVE])
    outputs = verifier.original.signature.outputs
    exact = Run("", by_output(outputs, probe.run(verifier.feeds, outputs, {})))
    for plan in plans:
        movable = (choice for choice, ladder in zip(plan, ladders, strict=True) if ladder[1:])
        values = {choice.weight.name: choice.decoded() for choice in movable if choice.is_change}
        try:
            run = Run("", by_output(outputs, probe.run(verifier.feeds, outputs, values)))
        except RunError:  # a check inside the model can trip on rounded weights
            yield TradeOff(size_of(plan), math.inf)
            continue
        checks = verifier.compare(exact, run, Limits(math.inf))
        errors = (math.inf if x.relative_error is None else x.relative_error for x in checks)
        agreements = (x.agreement for x in checks if x.agreement is not None)
        yield TradeOff(size_of(plan), max(errors), min(agreements, default=None))


def _shortfall(result: Verification, limits: Limits) -> str | None:
    """Which limit the worst output misses, in words."""
    outputs = [output for check in result.runtimes for output in check.outputs]
    agreement = min((x.agreement for x in outputs if x.agreement is not None), default=1)
    if agreement < (limits.min_agreement or 0):
        return f"the agreement is only {agreement:.1%}"
    if (error := max((x.relative_error or 0 for x in outputs), default=0)) > limits.tolerance:
        return f"the error is {percent(error)}"
    return None


def _has_room(point: TradeOff, limits: Limits) -> bool:
    """A new search at that size chooses other widths, so the limits must hold with a margin."""
    disagreement = 0 if point.agreement is None else 1 - point.agreement
    return point.error <= _MARGIN * limits.tolerance and (
        limits.min_agreement is None or disagreement <= _MARGIN * (1 - limits.min_agreement)
    )


def _share(size: int, whole: int) -> str:
    """Rounded up, so that a file of that size fits it."""
    return f"{math.ceil(1000 * size / whole) / 10:g}%"


def _fault_besides_rounding(result: Verification, of_rounding: float) -> str | None:
    """Rounding may cost what it must, but freezing, converting and slimming may cost nothing."""
    own = (x for check in result.runtimes if check.runtime != "opencv" for x in check.outputs)
    error = max((output.relative_error or 0 for output in own), default=0)
    if error <= 2 * (of_rounding + (result.preparation_error or 0)) + _RUNTIMES_DIFFER_BY:
        return None
    return (
        f"the result is {percent(error)} off, and rounding explains only {percent(of_rounding)}, "
        "so it was not written. Try --dtype float32 --verify, to find the layer at fault."
    )


def _split_samples(
    verifier: Verifier, for_fewer_bits: bool
) -> tuple[Sequence[Feed], list[Feed], Verifier]:
    """The feeds to fit to, those to tune on, and a trial on the rest."""
    samples = verifier.samples
    split = split_samples(len(samples), for_fewer_bits)
    replace(verifier, samples=sorted(samples, key=lambda x: x.labels)[-1:]).check_questions()
    fitting = Lazy(samples[index].read for index in split.fitting)
    if for_fewer_bits and verifier.steps:
        fitting = spooled(each for feed in fitting for each in (feed, _mirrored(feed, verifier)))
    confirming = [samples[index] for index in split.confirming]
    warnings = [*verifier.warnings]
    if any(x.labels for x in samples) and not any(x.labels for x in confirming):
        warnings.append("The search used every labelled sample, so there is no top-1. Label more.")
    tuning = [samples[index].read() for index in split.tuning]
    return fitting, tuning, replace(verifier, samples=confirming, warnings=warnings)


def _mirrored(feed: Feed, verifier: Verifier) -> Feed:
    """The last layers see few positions in each image, so more images fit them better."""
    name = next(name for name, value in feed.items() if value.ndim > 1)
    columns = -2 if verifier.original.is_channels_last(name) else -1
    return {**feed, name: np.flip(feed[name], columns).copy()}


def _probed(ladders: Sequence[Ladder], checker: Checker) -> tuple[list[Ladder], Probe]:
    """Loads the model, and takes the weights that the outputs do not need out of the search."""
    checker.progress("Loading the model", 0, 1)
    probe = checker.model.probe([ladder[0].weight for ladder in ladders if len(ladder) > 1])
    needed = probe.needed_by(
        checker.verifier.original.signature.outputs, fed=checker.verifier.feeds[0]
    )
    return only_if_needed(ladders, needed), probe


def _out_of_reach(budget: SizeBudget, smallest: int, whole: int) -> str:
    share = _share(smallest, whole) + (" zipped" if budget.zipped else "")
    refusal = f"--max-size {budget.size} is out of reach. The smallest is {smallest:,} bytes"
    refusal += f", or {share}."
    ways = "; ".join(budget.ways_to_go_lower)
    return f"{refusal} To go lower, try {ways}." if ways else refusal
