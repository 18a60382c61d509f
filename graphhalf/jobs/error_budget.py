"""Finding the smallest model within --max-error, and confirming it."""

from dataclasses import replace
from functools import partial

from graphhalf.core.plan import bytes_saved
from graphhalf.jobs.checking import Checker
from graphhalf.jobs.searching import calibrate, load_probe, share_samples
from graphhalf.jobs.summary import Outcome
from graphhalf.planning.ladders import ladders_of
from graphhalf.planning.search import Point, Search
from graphhalf.planning.selection import Selection
from graphhalf.planning.sensitivity import ErrorMeter
from graphhalf.planning.split import split_samples
from graphhalf.request.request import ErrorBudget
from graphhalf.results import Budget, TradeOff
from graphhalf.verification.checking import is_numeric_failure


def search_within_error(budget: ErrorBudget, selection: Selection, checker: Checker) -> Outcome:
    """Chooses each weight's storage on some of the samples, and checks the result on the rest."""
    for_fewer_bits = budget.min_bits < 8
    split = split_samples(len(checker.verifier.samples), for_fewer_bits)
    samples = share_samples(checker.verifier, split, with_mirrored=for_fewer_bits)
    checker.verifier = verifier = samples.confirming
    ladders = ladders_of(checker.model.weights, selection, budget.min_bits)
    ladders, probe = load_probe(ladders, checker)
    metric = replace(verifier.metric, is_for_tolerance=True)
    search = Search(
        calibrate(ladders, probe, samples.fitting, checker),
        samples.fitting,
        list(samples.tuning.feeds),
        partial(ErrorMeter, probe, outputs=verifier.original.signature.outputs, metric=metric),
        verifier.tolerance,
        checker.progress,
    )
    for chosen in search.attempts():
        outcome = checker.build_and_check(chosen.plan, find_cause=False)
        assert outcome.verification
        if outcome.refusal or not is_numeric_failure(outcome.verification):
            break  # it has passed, or wider weights would not help

    def trade_off(other: Point) -> TradeOff:
        # Overheads are estimates, so sizes are interpolated through the one that was built.
        size = outcome.built.size + bytes_saved(chosen.plan) - bytes_saved(other.plan)
        return TradeOff(size, other.error)

    curve = tuple(map(trade_off, search.frontier()))
    return outcome._replace(budget=Budget(verifier.tolerance, trade_off(chosen), curve))
