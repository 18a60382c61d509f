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
from graphhalf.verification.blame import blame
from graphhalf.verification.trial import Trial, is_numeric_failure


def checked(
    model: Model, built: Built, trial: Trial, destination: Destination, progress: Progress
) -> Outcome:
    result = trial.judge(destination.stage(built, progress), progress)
    narrowed = [choice for choice in built.plan if choice.is_change and choice.codec is not FLOAT32]
    if narrowed and is_numeric_failure(result):
        changed = {choice.weight.name: choice.decoded() for choice in narrowed}
        result = replace(result, blame=blame(model, changed, trial, progress))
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
        if not is_numeric_failure(result):
            break

    def trade_off(other: Point) -> TradeOff:
        # Overheads are estimates, so sizes are interpolated through the one that was built.
        return TradeOff(
            built.size + bytes_saved(chosen.plan) - bytes_saved(other.plan), other.error
        )

    curve = tuple(map(trade_off, search.frontier()))
    return Outcome(built, result, Budget(trial.tolerance, trade_off(chosen), curve))
