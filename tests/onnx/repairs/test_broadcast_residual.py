from graphhalf.onnx.opencv.repairs.broadcast_residual import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def summed(other):
    body = f"o = {other}(x) c = Conv(x, k) y = Add(c, o)"
    return repaired(REPAIR, "float[n,8,4,4]", body, k=noise(8, 8, 1, 1))


def test_a_residual_of_one_pixel_is_kept_out_of_the_convolution():
    assert ops(summed("GlobalAveragePool"))[-2:] == ["Identity", "Add"]


def test_a_residual_of_the_same_shape_stays():
    assert summed("Relu") is None
