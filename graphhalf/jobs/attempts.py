"""Trying a model before it is committed. Only here is anything built a second time."""

from dataclasses import replace

from graphhalf.core.model import Built, Model
from graphhalf.core.plan import bytes_saved
from graphhalf.jobs.accounting import Outcome
from graphhalf.jobs.destination import Destination
from graphhalf.planning.search import Point, Search, split_feeds
from graphhalf.planning.selection import Selection
from graphhalf.precision.codecs import FLOAT32
from graphhalf.results import Budget, TradeOff
from graphhalf.support.progress import Progress
from graphhalf.verification.blame import explained
from graphhalf.verification.trial import Trial, is_numeric_failure

FEWEST_SAMPLES = 16


def checked(
    model: Model, built: Built, trial: Trial, destination: Destination, progress: Progress
) -> Outcome:
    result = trial.judge(file := destination.stage(built, progress), progress)
    if is_numeric_failure(result):
        narrowed = [c for c in built.plan if c.is_change and c.codec is not FLOAT32]
        changed = {choice.weight.name: choice.decoded() for choice in narrowed}
        result = explained(result, trial, file, model, changed, progress)
    return Outcome(built, result)


def within_budget(
    model: Model, selection: Selection, trial: Trial, destination: Destination, progress: Progress
) -> Outcome:
    split, outputs = split_feeds(trial.feeds), trial.original.signature.outputs
    trial = replace(trial, feeds=split.confirming)
    search = Search(model, selection, split, outputs, trial.tolerance, progress)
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
