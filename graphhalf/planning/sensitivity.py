"""Measuring how much of a model's output error each weight causes."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from graphhalf.core.running import Feed, Probe
from graphhalf.errors import RunError
from graphhalf.precision.floats import Array, Floats
from graphhalf.precision.metrics import relative_error

_BROKEN = 10.0  # in place of an infinite error, so that errors can still be added up


class ErrorMeter:
    """The error of each output when some weights are swapped, on a fixed set of feeds."""

    def __init__(self, probe: Probe, feeds: Sequence[Feed], outputs: Sequence[str]) -> None:
        self._probe, self._feeds, self._outputs = probe, feeds, outputs
        self._reference = list(zip(*probe.run(feeds, outputs, {}), strict=True))
        for name, values in zip(outputs, self._reference, strict=True):
            if relative_error(values, values):
                raise RunError(f"The original's {name} is NaN or infinite. Check the --samples.")

    def errors(self, weights: Mapping[str, Floats]) -> Array:
        try:
            got = zip(*self._probe.run(self._feeds, self._outputs, weights), strict=True)
        except RunError:  # a check inside the model can trip on rounded weights
            return np.full(len(self._outputs), _BROKEN)
        errors = [relative_error(*pair) for pair in zip(self._reference, got, strict=True)]
        return np.minimum(errors, _BROKEN)

    def each(
        self,
        weights: Mapping[str, Floats],
        negligible: float,
        report: Callable[[int, int], None],
    ) -> dict[str, Array]:
        """The squared error that each weight causes alone. Such errors add up, nearly.

        A group whose error is `negligible` shares it, and is not taken apart.
        """
        squared: dict[str, Array] = {}
        groups = [list(weights)] if weights else []
        while groups:
            group = groups.pop()
            errors = self.errors({name: weights[name] for name in group})
            if len(group) == 1 or errors.max() <= negligible:
                squared.update(dict.fromkeys(group, errors**2 / len(group)))
                report(len(squared), len(weights))
            else:
                size = int(math.sqrt(len(group))) if len(group) == len(weights) else 1
                groups += (group[start : start + size] for start in range(0, len(group), size))
        return squared
