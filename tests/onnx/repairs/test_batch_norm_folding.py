import pytest

from graphhalf.onnx.opencv.repairs.batch_norm_folding import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)

WEIGHTS = {"k": noise(8, 8, 1, 1), "b": noise(8), "v": abs(noise(8)) + 1}


def normalized(body):
    return repaired(REPAIR, "float[1,8,4,4]", body, **WEIGHTS, k2=noise(8, 8, 1, 1), b2=noise(8))


@pytest.mark.parametrize("activation", ["a = HardSwish(c)", "s = Sigmoid(c) a = Mul(c, s)"])
def test_a_norm_after_an_activation_is_kept_from_the_convolution(activation):
    model = normalized(f"c = Conv(x, k) {activation} y = BatchNormalization(a, v, b, b, v)")
    assert ops(model)[-2:] == ["Identity", "BatchNormalization"]


def test_a_norm_is_kept_from_a_shared_bias():
    assert normalized(
        "c = Conv(x, k, b2) a = BatchNormalization(c, v, b, b, v) y = Conv(a, k2, b2)"
    )


def test_a_norm_after_a_relu_and_before_unshared_weights_stays():
    body = "c = Conv(x, k) r = Relu(c) a = BatchNormalization(r, v, b, b, v) y = Conv(a, k2, b2)"
    assert normalized(body) is None
