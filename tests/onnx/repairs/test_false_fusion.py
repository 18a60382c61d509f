import numpy as np
import pytest

from graphhalf.onnx.opencv.repairs.false_fusion import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)

NUMBERS = {"one": 1, "two": 2, "three": 3, "half": 0.5, "root": 2**0.5}
GELU = "d = Div(x, root) e = Erf(d) a = Add(e, one) m = Mul({}, a) y = Mul(m, half)"
NORM = """m = ReduceMean<axes=[-1]>(x) c = Sub(x, m) p = Pow({}, two) v = ReduceMean<axes=[-1]>(p)
    a = Add(v, half) r = Sqrt(a) d = Div(c, r) g = Mul(d, scale) y = Add(g, scale)"""
PATTERNS = {
    "mish": "s = Softplus(x) t = Tanh(s) y = Mul({}, t)",
    "gelu": GELU,
    "layer norm": NORM,
    "softmax": "e = Exp(x) s = ReduceSum<axes=[2]>({}) y = Div(e, s)",
    "channel norm": "l = ReduceL2<axes=[1]>({}) y = Div(x, l)",
}
RIGHT_OPERAND = {"layer norm": "c", "softmax": "e"}


def fused(body):
    numbers = {name: np.float32(value) for name, value in NUMBERS.items()}
    body = f"other = Cos(x) {body}"
    return repaired(REPAIR, "float[n,3,4]", body, 11, **numbers, scale=noise(4))


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_with_another_operand_is_broken(name):
    assert ops(fused(PATTERNS[name].format("other"))).count("Identity") == 1


@pytest.mark.parametrize("name", PATTERNS)
def test_a_true_pattern_stays(name):
    assert fused(PATTERNS[name].format(RIGHT_OPERAND.get(name, "x"))) is None


@pytest.mark.parametrize(
    "body",
    [
        "e = Exp(x) a = Add(three, e) y = Log(a)",
        "l = ReduceL2<axes=[2]>(x) y = Div(x, l)",
        "d = Div(x, two) e = Elu(d) y = Mul(three, e)",
    ],
)
def test_a_pattern_with_another_setting_is_broken(body):
    assert "Identity" in ops(fused(body))
