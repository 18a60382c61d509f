from graphhalf.onnx.opencv.repairs.single_channel_operand import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def gated(gate):
    body = f"c = Conv(x, k) m = {gate} s = Sigmoid(m) y = Mul(c, s)"
    return repaired(REPAIR, "float[n,3,h,w]", body, k=noise(16, 3, 1, 1), k2=noise(1, 16, 1, 1))


def test_a_map_from_a_convolution_passes_an_identity():
    assert ops(gated("Conv(c, k2)"))[-2:] == ["Identity", "Mul"]


def test_a_map_from_a_reduction_stays():
    assert gated("ReduceMean<axes=[1]>(c)") is None
