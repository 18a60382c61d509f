from graphhalf.onnx.opencv.repairs.transposed_dilation import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    repaired,
    stored,
)


def transposed(dilations):
    body = f"y = ConvTranspose<dilations={dilations}>(x, k)"
    return repaired(REPAIR, "float[n,2,4,4]", body, k=noise(2, 3, 2, 3))


def test_the_kernel_is_spread_out():
    assert [each.shape for each in stored(transposed([3, 2])).values()] == [(2, 3, 4, 5)]


def test_dilations_of_one_stay():
    assert transposed([1, 1]) is None
