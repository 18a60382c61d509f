import numpy as np
import pytest

from graphhalf.metrics.relative_error import RelativeError
from graphhalf.planning.sensitivity import ErrorMeter


class Independent:
    """A model with one output value for each weight."""

    runs = 0

    def run(self, feeds, tensors, weights):
        self.runs += 1
        yield [np.array([weights.get(str(number), 1.0) for number in range(600)])]


def test_among_many_weights_the_worst_are_found_in_a_bounded_number_of_runs():
    weights = {str(number): 1.001 for number in range(600)} | {"17": 2.0, "433": 1.5}
    meter = ErrorMeter(probe := Independent(), [{}], ["y"], RelativeError())
    squared = meter.each(weights, 0, lambda *_: None, most_runs=128)
    assert probe.runs < 132 and squared.keys() == weights.keys()
    for name, value in weights.items():
        assert squared[name][0] == pytest.approx((value - 1) ** 2 / 600)
