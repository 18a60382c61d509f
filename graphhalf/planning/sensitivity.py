"""Measuring how much of a model's output error each weight causes."""

import heapq
import math
from collections.abc import Callable, Container, Mapping, Sequence

import numpy as np

from graphhalf.core.running import Feed, Probe
from graphhalf.errors import RunError
from graphhalf.precision.floats import Array, Floats
from graphhalf.precision.metrics import relative_error

_BROKEN = 10.0  # in place of an infinite error, so that errors can still be added up
_RIVALS = 5


class ErrorMeter:
    """The error of each output when some weights are swapped, on a fixed set of feeds."""

    def __init__(
        self,
        probe: Probe,
        feeds: Sequence[Feed],
        outputs: Sequence[str],
        class_scores: Container[str] = (),
    ) -> None:
        """Each of `class_scores` also has the error of the leads among its best classes."""
        self._probe, self._feeds, self._outputs = probe, feeds, outputs
        self._reference = list(zip(*probe.run(feeds, outputs, {}), strict=True))
        for name, values in zip(outputs, self._reference, strict=True):
            if relative_error(values, values):
                raise RunError(f"The original's {name} is NaN or infinite. Check the --samples.")
        self._scores = [
            place
            for place, (name, values) in enumerate(zip(outputs, self._reference, strict=True))
            if name in class_scores and all(map(_has_many_classes, values))
        ]

    def errors(self, weights: Mapping[str, Floats]) -> Array:
        try:
            got = list(zip(*self._probe.run(self._feeds, self._outputs, weights), strict=True))
        except RunError:  # a check inside the model can trip on rounded weights
            return np.full(len(self._outputs) + len(self._scores), _BROKEN)
        errors = [relative_error(*pair) for pair in zip(self._reference, got, strict=True)]
        for place in self._scores:
            wanted, is_sound = self._reference[place], math.isfinite(errors[place])
            leads = map(_leads, wanted, wanted), map(_leads, wanted, got[place])
            errors.append(relative_error(*leads) if is_sound else _BROKEN)
        return np.minimum(errors, _BROKEN)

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


def _has_many_classes(scores: Array) -> bool:
    is_a_row_each = scores.ndim > 1 and scores.size == len(scores) * max(scores.shape[1:]) > 0
    return is_a_row_each and scores.dtype.kind == "f" and scores[0].size > _RIVALS


def _leads(original: Array, scores: Array) -> Array:
    """Of the original's best classes over their mean. The other scores decide nothing."""
    best = np.argsort(original.reshape(len(original), -1), axis=1)[:, -_RIVALS:]
    rivals = np.take_along_axis(scores.reshape(len(scores), -1), best, axis=1)
    return np.asarray(rivals - rivals.mean(axis=1, keepdims=True))
