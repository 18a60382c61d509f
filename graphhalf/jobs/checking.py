"""Running the main job's drafts before they are committed, and finding one within a budget."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from graphhalf.core.model import Built, Target
from graphhalf.core.signature import Signature
from graphhalf.graphdef.opencv.own_text_graph import Config
from graphhalf.jobs.destination import Destination
from graphhalf.jobs.opening import Model
from graphhalf.options import ShrinkOptions
from graphhalf.planning.search import Point, Search, bytes_saved, candidates, split_feeds
from graphhalf.planning.selection import Selection
from graphhalf.results import Budget, TradeOff, Verification
from graphhalf.support.progress import Progress
from graphhalf.verification.blame import blame
from graphhalf.verification.setup import set_up
from graphhalf.verification.trial import Trial, is_numeric_failure


class Checked(NamedTuple):
    built: Built
    verification: Verification | None = None
    budget: Budget | None = None


class Checker:
    def __init__(
        self,
        model: Model,
        config: Config | None,
        signature: Signature | None,
        options: ShrinkOptions,
        destination: Destination,
        scratch: Path,
        progress: Progress,
    ) -> None:
        self._setup = set_up(model, config, options, signature)
        self._budget = options.error_limit
        self._destination, self._scratch, self._progress = destination, scratch, progress
        if options.max_error:
            self._split = split_feeds(self._setup.feeds)
            self._setup = replace(self._setup, feeds=self._split.confirming)
        self._trial = Trial(model, config, self._setup, options)

    def check(self, built: Built, target: Target | None) -> Checked:
        result = self._judge(built)
        if target and is_numeric_failure(result):
            changed = {c.weight.name: c.decoded() for c in built.plan if c.storage != "float32"}
            culprits = blame(target, changed, self._setup, self._budget, self._progress)
            result = replace(result, blame=culprits)
        return Checked(built, result)

    def search(self, target: Target, selection: Selection) -> Checked:
        ladders = candidates(target.weights, selection)
        self._progress("Loading the model", 0, 1)
        probe = target.probe([ladder[0].weight for ladder in ladders if len(ladder) > 1])
        outputs = self._setup.signature.outputs
        search = Search(ladders, probe, self._split, outputs, self._budget, self._progress)

        point: Point | None = search.best()
        wider = search.wider()
        while point:
            chosen, built = point, target.build(point.plan)
            result = self._judge(built)
            point = next(wider, None) if is_numeric_failure(result) else None

        def trade_off(other: Point) -> TradeOff:
            # Overheads are estimates, so sizes are interpolated through the one that was built.
            size = built.size + bytes_saved(chosen.plan) - bytes_saved(other.plan)
            return TradeOff(size, other.error)

        curve = tuple(map(trade_off, search.curve()))
        return Checked(built, result, Budget(self._budget, trade_off(chosen), curve))

    def _judge(self, built: Built) -> Verification:
        file = self._destination.stage(built, self._scratch, self._progress)
        obstacle = None if built.loads_in_opencv else "the output is not in a form that it loads"
        return self._trial.judge(file, not_for_opencv=obstacle, progress=self._progress)
