import numpy as np
import pytest

from graphhalf.onnx.opencv.repairs.large_softplus import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)


def computed(body, opset=17):
    return repaired(REPAIR, "float[n,3,4]", f"l = Mul(x, c) {body}", opset, c=np.float32(200))


@pytest.mark.parametrize("opset", [9, 17])
def test_large_inputs_pass_by_it(opset):
    assert ops(computed("y = Softplus(l)", opset)) == ["Mul", "Clip", "Softplus", "Max"]


@pytest.mark.parametrize(
    "body", ["s = Sigmoid(l) y = Softplus(s)", "s = Softplus(l) t = Tanh(s) y = Mul(l, t)"]
)
def test_one_with_a_small_input_or_inside_a_mish_stays(body):
    assert computed(body) is None
