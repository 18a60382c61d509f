import pytest

from graphhalf.onnx.opencv.repairs.large_tanh import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def computed(body, opset=17):
    body = f"c = Conv(x, k) {body}"
    return repaired(REPAIR, "float[n,8,4,4]", body, opset, k=99 * noise(8, 8, 1, 1))


@pytest.mark.parametrize("opset", [9, 17])
def test_its_input_is_clipped(opset):
    assert ops(computed("y = Tanh(c)", opset)) == ["Conv", "Clip", "Tanh"]


@pytest.mark.parametrize(
    "body", ["s = Sigmoid(c) y = Tanh(s)", "s = Softplus(c) t = Tanh(s) y = Mul(c, t)"]
)
def test_one_with_a_small_input_or_inside_a_mish_stays(body):
    assert computed(body) is None
