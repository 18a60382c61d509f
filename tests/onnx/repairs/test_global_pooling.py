import pytest

from graphhalf.onnx.opencv.repairs.global_pooling import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)


def pooled(sizes, opset=17):
    return repaired(REPAIR, f"float[n,3,{sizes}]", "y = GlobalMaxPool(x)", opset)


@pytest.mark.parametrize("opset", [11, 18])
def test_pooling_over_open_sizes_becomes_a_reduction(opset):
    assert ops(pooled("h,w", opset)) == ["ReduceMax"]


def test_pooling_over_fixed_sizes_stays():
    assert pooled("4,5") is None
