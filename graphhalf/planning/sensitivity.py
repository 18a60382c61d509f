"""Measuring how much of a model's output error each weight causes."""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from graphhalf.core.running import Feed, Probe
from graphhalf.errors import RunError
from graphhalf.metrics.metric import Metric, Outputs
from graphhalf.precision.floats import Array, Floats
from graphhalf.precision.metrics import relative_error

_BROKEN = 10.0  # in place of an infinite error, so that errors can still be added up


class ErrorMeter:
    """The error of each output when some weights are swapped, on a fixed set of feeds."""

    def __init__(
        self, probe: Probe, feeds: Sequence[Feed], outputs: Sequence[str], metric: Metric
    ) -> None:
        self._probe, self._feeds, self._outputs, self._metric = probe, feeds, outputs, metric
        self._reference = self._run({})
        self.no_errors = metric.errors(self._reference, self._reference)
        """A zero for each error that the metric gives."""
        for name, values in self._reference.items():
            if relative_error(values, values):
                raise RunError(f"The original's {name} is NaN or infinite. Check the --samples.")

    def errors(self, weights: Mapping[str, Floats]) -> Array:
        """The metric's errors, with those values in place of the model's own weights."""
        try:
            return np.minimum(self._metric.errors(self._reference, self._run(weights)), _BROKEN)
        except RunError:  # a check inside the model can trip on rounded weights
            return self.no_errors + _BROKEN

    def each(
        self,
        weights: Mapping[str, Floats],
        negligible: float,
        report: Callable[[int, int], None],
        most_runs: float = math.inf,
    ) -> dict[str, Array]:
        """The squared error that each weight causes alone. Such errors add up, nearly.

        A group whose error is `negligible` shares it, and is not taken apart. Nor are the milder
        ones, once the model has been run `most_runs` times: a run takes longer the more weights
        there are, so one for each would take their square.
        """
        squared: dict[str, Array] = {}
        groups, runs = list[tuple[float, list[str]]](), 0
        expected = int(min(most_runs, len(weights) + math.sqrt(len(weights)) + 2))
        parts = [list(weights)] if weights else []
        while parts:
            for part in parts:
                errors = self.errors({name: weights[name] for name in part})
                squared.update(dict.fromkeys(part, errors**2 / len(part)))
                if len(part) > 1 and errors.max() > negligible:
                    heapq.heappush(groups, (-errors.max(), part))
                runs += 1
                report(min(runs, expected), expected)
            parts = []
            if groups and (runs < most_runs or len(weights) <= most_runs):
                group = heapq.heappop(groups)[1]
                size = int(math.sqrt(len(group))) if len(group) == len(weights) else 1
                if len(weights) > most_runs:
                    size = math.ceil(len(group) / (most_runs / 4 if runs == 1 else 2))
                parts = [group[start : start + size] for start in range(0, len(group), size)]
        return squared

    def _run(self, weights: Mapping[str, Floats]) -> Outputs:
        by_output = zip(*self._probe.run(self._feeds, self._outputs, weights), strict=True)
        return dict(zip(self._outputs, by_output, strict=True))
