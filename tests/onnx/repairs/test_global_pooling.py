import pytest

from graphhalf.onnx.opencv.repairs.global_pooling import REPAIR
from tests.onnx.repairing import ops, repaired


def pooled(sizes, opset=17):
    text = f"(float[n,3,{sizes}] x) => (float[n,3,1,1] y) {{ y = GlobalMaxPool(x) }}"
    return repaired(REPAIR, text, (2, 3, 4, 5), opset)


@pytest.mark.parametrize("opset", [11, 18])
def test_pooling_over_open_sizes_becomes_a_reduction(opset):
    assert ops(pooled("h,w", opset)) == ["ReduceMax"]


def test_pooling_over_fixed_sizes_stays():
    assert pooled("4,5") is None
