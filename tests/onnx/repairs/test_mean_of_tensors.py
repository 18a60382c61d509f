from graphhalf.onnx.opencv.repairs.mean_of_tensors import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def test_it_is_written_out():
    model = repaired(REPAIR, "float[n,3,4]", "r = Relu(x) y = Mean(x, r, c)", c=noise(3, 1))
    assert ops(model) == ["Relu", "Add", "Add", "Div"]


def test_a_mean_of_constants_is_left_to_folding():
    assert repaired(REPAIR, "float[n,3,4]", "m = Mean(c, c) y = Add(x, m)", c=noise(3, 1)) is None
