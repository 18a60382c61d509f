import pytest

from graphhalf.onnx.opencv.repairs.lp_pooling import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)


@pytest.mark.parametrize(
    "layer", ["LpPool<p=3, kernel_shape=[2,3], pads=[1,1,0,1], strides=[2,1]>", "GlobalLpPool"]
)
def test_it_is_written_with_powers(layer):
    assert ops(repaired(REPAIR, "float[n,2,5,5]", f"y = {layer}(x)")).count("Pow") == 2


def test_one_that_rounds_its_size_up_stays():
    body = "y = LpPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(x)"
    assert repaired(REPAIR, "float[n,2,5,5]", body, 18) is None
