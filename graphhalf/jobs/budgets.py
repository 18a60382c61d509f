"""Running a search for a budget, and confirming it. Only here is anything built twice."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile

import numpy as np

from graphhalf.core.model import Model
from graphhalf.core.plan import Plan, bytes_saved
from graphhalf.core.running import Feed, Probe, Run
from graphhalf.errors import RunError
from graphhalf.jobs.accounting import Outcome
from graphhalf.jobs.destination import Destination
from graphhalf.jobs.formats import Format
from graphhalf.options import DEFAULT_TOLERANCE, ShrinkOptions
from graphhalf.planning.ladders import Ladder, ladders_of, only_if_needed
from graphhalf.planning.search import Point, Search
from graphhalf.planning.selection import Selection
from graphhalf.planning.sensitivity import ErrorMeter
from graphhalf.planning.size_search import SizeSearch
from graphhalf.planning.split import split_samples
from graphhalf.results import Budget, TradeOff, Verification
from graphhalf.runtimes.base import by_output
from graphhalf.support.lazy import Lazy, spooled
from graphhalf.support.progress import Progress, tracked
from graphhalf.support.sizes import size_in_bytes
from graphhalf.support.text import percent, split_words
from graphhalf.verification.comparison import Limits
from graphhalf.verification.trial import Trial, is_numeric_failure

_OTHER_SIZES = (0.8, 1.25, 2)  # times the budget
_MOST_FOR_THE_CURVE = 128
_USUAL_LIMITS = Limits(tolerance=0.2, min_agreement=0.8)
_MARGIN = 0.6


def within_error(
    model: Model,
    selection: Selection,
    trial: Trial,
    destination: Destination,
    options: ShrinkOptions,
    progress: Progress,
) -> Outcome:
    min_bits, outputs = options.min_bits or 8, trial.original.signature.outputs
    fitting, tuning, trial = _shared_out(trial, for_fewer_bits=min_bits < 8)
    ladders, probe = _probed(model, ladders_of(model.weights, selection, min_bits), trial, progress)
    search = Search(ladders, probe, fitting, tuning, outputs, trial.tolerance, progress)
    for chosen in search.attempts():
        built = model.build(chosen.plan)
        result = trial.judge(destination.stage(built, progress), progress)
        if not is_numeric_failure(result) or any(
            check.problem for check in result.runtimes if check.status == "failed"
        ):
            break

    def trade_off(other: Point) -> TradeOff:
        # Overheads are estimates, so sizes are interpolated through the one that was built.
        return TradeOff(
            built.size + bytes_saved(chosen.plan) - bytes_saved(other.plan), other.error
        )

    curve = tuple(map(trade_off, search.frontier()))
    return Outcome(built, result, Budget(trial.tolerance, trade_off(chosen), curve))


def within_size(
    model: Model,
    selection: Selection,
    trial: Trial,
    destination: Destination,
    options: ShrinkOptions,
    whole: int,
    progress: Progress,
) -> Outcome:
    """`whole` is the size of the original."""
    assert options.max_size is not None
    allowed, zipped = size_in_bytes(options.max_size, whole), options.zipped
    fitting, tuning, trial = _shared_out(trial, for_fewer_bits=True)
    ladders = ladders_of(model.weights, selection, 8 if zipped else options.min_bits or 2, zipped)
    ladders, probe = _probed(model, [*map(_worded_for_size, ladders)], trial, progress)

    def size_of(plan: Plan) -> int:
        return destination.bytes_of(model.build(plan), zipped)

    search = SizeSearch(ladders, size_of, zipped, progress)
    if search.smallest_size > allowed:
        budget = Budget(None, TradeOff(search.smallest_size, math.nan), (), allowed, zipped)
        refusal = _out_of_reach(search.smallest_size, whole, destination.format, options)
        if model.narrow_weights:
            refusal += " This model is shrunk already, so start from the original."
        return Outcome(model.build(search.smallest), None, budget, refusal)
    meter = ErrorMeter(probe, tuning, trial.original.signature.outputs, trial.original.class_scores)
    search.measure(allowed, probe, fitting, meter)
    built = model.build(plan := search.within(allowed))

    others = dict.fromkeys(search.near(factor * allowed) for factor in _OTHER_SIZES)
    plans = tracked([plan, *(x for x in others if x != plan)], "Trying other sizes", progress)
    points = list(_trade_offs(plans, ladders, size_of, probe, trial))
    curve = tuple(sorted(points, key=lambda point: point.bytes))
    result = trial.judge(destination.stage(built, progress), progress)
    budget = Budget(None, points[0], curve, allowed, zipped)
    if fault := _fault_besides_rounding(result, points[0].error):
        return Outcome(built, result, budget, fault)

    has_limits = math.isfinite(trial.tolerance) or trial.min_agreement is not None
    limits = Limits(trial.tolerance, trial.min_agreement) if has_limits else _USUAL_LIMITS
    if not (shortfall := _shortfall(result, limits)):
        return Outcome(built, result, budget)
    sizes = takewhile(lambda size: size < 1.2 * whole, (allowed * 1.15**n for n in count(1)))
    larger = _trade_offs(map(search.near, sizes), ladders, size_of, probe, trial)
    safe = next((point for point in larger if _has_room(point, limits)), None)
    remedy = f"--max-size {_share(safe.bytes, whole)} would pass" if safe else "No size would pass"
    if not has_limits:
        remedy += "; --tolerance or --min-agreement sets another limit"
    refusal = f"at this size {shortfall}, so the model was not written. {remedy}."
    return Outcome(built, replace(result, passed=False), budget, refusal)


def _worded_for_size(ladder: Ladder) -> Ladder:
    """A weight may be wide only because some bytes were left over."""
    detail = "its share of the size"
    return [replace(each, detail=detail) if each.reason == "budget" else each for each in ladder]


def _trade_offs(
    plans: Iterable[Plan],
    ladders: Sequence[Ladder],
    size_of: Callable[[Plan], int],
    probe: Probe,
    trial: Trial,
) -> Iterator[TradeOff]:
    trial = replace(trial, samples=trial.samples[:_MOST_FOR_THE_CURVE])
    outputs = trial.original.signature.outputs
    exact = Run("", by_output(outputs, probe.run(trial.feeds, outputs, {})))
    for plan in plans:
        movable = (choice for choice, ladder in zip(plan, ladders, strict=True) if ladder[1:])
        values = {choice.weight.name: choice.decoded() for choice in movable if choice.is_change}
        try:
            run = Run("", by_output(outputs, probe.run(trial.feeds, outputs, values)))
        except RunError:  # a check inside the model can trip on rounded weights
            yield TradeOff(size_of(plan), math.inf)
            continue
        checks = [trial.compare(name, exact, run, Limits(math.inf)) for name in outputs]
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
    if error <= 2 * of_rounding + DEFAULT_TOLERANCE:
        return None
    return (
        f"the result is {percent(error)} off, and rounding explains only {percent(of_rounding)}, "
        "so it was not written. Try --dtype float32 --verify, to find the layer at fault."
    )


def _shared_out(trial: Trial, for_fewer_bits: bool) -> tuple[Sequence[Feed], list[Feed], Trial]:
    """The feeds to fit to, those to tune on, and a trial on the rest."""
    samples = trial.samples
    split = split_samples(len(samples), for_fewer_bits)
    replace(trial, samples=sorted(samples, key=lambda x: x.labels)[-1:]).check_questions()
    fitting = Lazy(samples[index].read for index in split.fitting)
    if for_fewer_bits and trial.steps:
        fitting = spooled(each for feed in fitting for each in (feed, _mirrored(feed, trial)))
    confirming = [samples[index] for index in split.confirming]
    warnings = [*trial.warnings]
    if any(x.labels for x in samples) and not any(x.labels for x in confirming):
        warnings.append("The search used every labelled sample, so there is no top-1. Label more.")
    tuning = [samples[index].read() for index in split.tuning]
    return fitting, tuning, replace(trial, samples=confirming, warnings=warnings)


def _mirrored(feed: Feed, trial: Trial) -> Feed:
    """The last layers see few positions in each image, so more images fit them better."""
    name = next(name for name, value in feed.items() if value.ndim > 1)
    columns = -2 if trial.original.is_channels_last(name) else -1
    return {**feed, name: np.flip(feed[name], columns).copy()}


def _probed(
    model: Model, ladders: Sequence[Ladder], trial: Trial, progress: Progress
) -> tuple[list[Ladder], Probe]:
    progress("Loading the model", 0, 1)
    probe = model.probe([ladder[0].weight for ladder in ladders if len(ladder) > 1])
    needed = probe.needed_by(trial.original.signature.outputs, fed=trial.feeds[0])
    return only_if_needed(ladders, needed), probe


def _out_of_reach(smallest: int, whole: int, target: Format, options: ShrinkOptions) -> str:
    remedies = {
        "--slim": not options.slim,
        "--zipped, if it ships compressed": not options.zipped,
        "an --output that ends in .onnx": target != Format.ONNX and not options.zipped,
        "fewer --min-bits": (options.min_bits or 2) > 2,
        "no --ops or --keep": bool(options.keep or {*split_words(options.ops)} - {"all"}),
    }
    share = _share(smallest, whole) + " zipped" * options.zipped
    ways = "; ".join(remedy for remedy, helps in remedies.items() if helps)
    return (
        f"--max-size {options.max_size} is out of reach. The smallest is {smallest:,} bytes, or "
        f"{share}.{f' To go lower, try {ways}.' if ways else ''}"
    )
