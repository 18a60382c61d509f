import numpy as np
import pytest

from graphhalf.onnx.opencv.repairs.log_softmax import REPAIR
from tests.onnx.repairing import ops, repaired


def computed(shape, body, opset=17):
    return repaired(REPAIR, f"float[{shape}]", f"l = Mul(x, c) {body}", opset, c=np.float32(200))


@pytest.mark.parametrize(
    ("shape", "axis", "opset"),
    [
        ("n,9", "", 11),
        ("n,9", "", 18),
        ("1,9", "", 17),
        ("9", "", 17),
        ("4,9", "<axis=0>", 17),
        ("n,5,9", "", 17),
        ("n,9,5", "<axis=1>", 17),
        ("5,1,9", "<axis=2>", 11),
        ("n,9,h,w", "<axis=1>", 17),
        ("n,9,1,1", "", 9),
    ],
)
def test_scores_far_below_the_best_stay_finite(shape, axis, opset):
    assert "LogSoftmax" not in ops(computed(shape, f"y = LogSoftmax{axis}(l)", opset))


def test_one_with_a_small_input_or_over_several_axes_stays():
    assert computed("n,9", "s = Tanh(l) y = LogSoftmax(s)") is None
    assert computed("n,3,4", "y = LogSoftmax(l)", opset=11) is None
