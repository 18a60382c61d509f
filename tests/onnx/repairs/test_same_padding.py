import pytest

from graphhalf.onnx.opencv.repairs.same_padding import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    attributes,
    repaired,
)


def convolved(sizes, settings):
    body = f"y = Conv<kernel_shape=[2,3], {settings}>(x, k)"
    return repaired(REPAIR, f"float[n,2,{sizes}]", body, k=noise(3, 2, 2, 3))


@pytest.mark.parametrize(
    ("sizes", "settings", "pads"),
    [
        ("h,w", 'auto_pad="SAME_UPPER"', [0, 1, 1, 1]),
        ("h,w", 'auto_pad="SAME_LOWER"', [1, 1, 0, 1]),
        ("7,8", 'auto_pad="SAME_UPPER", strides=[2,2]', [0, 0, 1, 1]),
    ],
)
def test_the_padding_is_written_out(sizes, settings, pads):
    assert attributes(convolved(sizes, settings).graph.node[0])["pads"] == pads


def test_padding_that_depends_on_an_open_size_stays():
    assert convolved("h,w", 'auto_pad="SAME_UPPER", strides=[2,2]') is None
