import numpy as np
import pytest

from graphhalf.onnx.opencv.repairs.special_values import REPAIR
from tests.onnx.repairing import (
    floats,
    ops,
    outputs_of,
    repaired,
)

MASK = np.float32([[0, 0, 0], [-np.inf] * 3, [0, -np.inf, 0]])


def test_a_wholly_masked_row_of_attention_is_still_zero():
    body = "a = Add(x, mask) s = Softmax(a) nan = IsNaN(s) y = Where(nan, zero, s)"
    model = repaired(REPAIR, "float[n,3,3]", body, mask=MASK, zero=np.float32(0))
    assert (
        ops(model) == ["Add", "Softmax", "Equal", "Where"] and not outputs_of(model)[0][0, 1].any()
    )


@pytest.mark.parametrize(
    "test", ["IsNaN", "IsInf", "IsInf<detect_positive=0>", "IsInf<detect_negative=0>"]
)
def test_it_becomes_a_comparison(test):
    body = f"a = Mul(x, c) m = {test}(a) y = Cast<to=1>(m)"
    assert repaired(REPAIR, "float[n,3,3]", body, c=floats(np.inf, np.nan, 1))


def test_it_stays_where_the_opset_cannot_compare_floats():
    assert repaired(REPAIR, "float[n,3,3]", "y = IsNaN(x)", 9) is None
