import pytest

from graphhalf.onnx.opencv.repairs.dilated_pooling import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)


def pooled(op, dilations, settings=""):
    body = f"""y = {op}<kernel_shape=[2,3], dilations={dilations}, strides=[2,1],
        pads=[1,0,0,1]{settings}>(x)"""
    return repaired(REPAIR, "float[n,2,7,8]", body, 19)


@pytest.mark.parametrize("op", ["AveragePool", "MaxPool"])
@pytest.mark.parametrize("settings", ["", ", ceil_mode=1"])
def test_it_is_computed_from_slices(op, settings):
    assert op not in ops(pooled(op, [2, 2], settings))


def test_dilations_of_one_stay():
    assert pooled("MaxPool", [1, 1]) is None
