from graphhalf.onnx.opencv.repairs.pointwise_padding import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def convolved(*window):
    return repaired(
        REPAIR, "float[n,4,5,5]", "y = Conv<pads=[1,1,1,0]>(x, k)", k=noise(4, 4, *window)
    )


def test_its_padding_becomes_a_pad():
    assert ops(convolved(1, 1)) == ["Pad", "Conv"]


def test_a_larger_window_keeps_its_padding():
    assert convolved(1, 3) is None
