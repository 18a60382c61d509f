import pytest

from graphhalf.onnx.opencv.repairs.depthwise_padding import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def convolved(sizes, pads, dilation=1):
    rank = len(pads) // 2
    body = f"""y = Conv<group=8, kernel_shape={[3] * rank}, pads={pads},
        dilations={[dilation] * rank}>(x, k)"""
    return repaired(REPAIR, f"float[n,8,{sizes}]", body, k=noise(8, 1, *[3] * rank))


@pytest.mark.parametrize(
    "case",
    [("1,6", [1] * 4), ("6,1", [1] * 4), ("6,6", [0, 0, 2, 2]), ("6,6", [1] * 4, 2), ("6", [2, 0])],
)
def test_unusual_padding_becomes_a_pad(case):
    assert ops(convolved(*case)) == ["Pad", "Conv"]


@pytest.mark.parametrize("case", [("2,6", [1] * 4), ("6,6", [2] * 4, 2), ("6", [1, 1])])
def test_the_usual_padding_stays(case):
    assert convolved(*case) is None
