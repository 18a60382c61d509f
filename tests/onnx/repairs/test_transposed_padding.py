import pytest

from graphhalf.onnx.opencv.repairs.transposed_padding import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def transposed(settings):
    body = f"y = ConvTranspose<kernel_shape=[3,3], strides=[2,2], {settings}>(x, k)"
    return repaired(REPAIR, "float[n,2,4,4]", body, k=noise(2, 3, 3, 3))


@pytest.mark.parametrize(
    "settings",
    [
        "pads=[0,1,1,0]",
        'auto_pad="SAME_UPPER"',
        'auto_pad="SAME_LOWER"',
        "output_shape=[10,8]",
        "pads=[1,1,0,2], output_padding=[1,1]",
    ],
)
def test_uneven_padding_becomes_a_slice(settings):
    assert ops(transposed(settings)) == ["ConvTranspose", "Slice"]


def test_even_padding_stays():
    assert transposed("pads=[1,0,1,0]") is None
