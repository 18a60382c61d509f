import numpy as np
import pytest

from graphhalf.onnx.opencv.repairs.logic import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)


def masked(body):
    body = f"a = Less(x, one) b = Greater(x, zero) {body} y = Where(m, x, one)"
    return repaired(REPAIR, "float[n,3,8]", body, zero=np.float32(0), one=np.float32(1))


@pytest.mark.parametrize("call", ["And(a, b)", "Or(a, b)", "Xor(a, b)", "Not(a)"])
def test_it_becomes_arithmetic(call):
    assert call.partition("(")[0] not in ops(masked(f"m = {call}"))


def test_logic_on_constants_is_left_to_folding():
    assert masked("c = Less(zero, one) m = Not(c)") is None
