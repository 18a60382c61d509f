from graphhalf.onnx.opencv.repairs.hard_sigmoid_gate import REPAIR
from tests.onnx.repairing import (
    attributes,
    repaired,
)


def gated(value):
    body = f"o = Cos(x) g = HardSigmoid<alpha=0.16666667, beta=0.5>(x) y = Mul(g, {value})"
    return repaired(REPAIR, "float[n,3,4]", body)


def test_a_gate_for_another_value_loses_its_default_beta():
    assert list(attributes(gated("o").graph.node[1])) == ["alpha"]


def test_a_true_hard_swish_stays():
    assert gated("x") is None
