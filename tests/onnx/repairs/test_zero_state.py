import numpy as np

from graphhalf.onnx.opencv.repairs.zero_state import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    assert_same_outputs,
    ints,
    model_of,
    ops,
    with_repairs,
    wrong_releases,
)


def recurrent(fill):
    body = """n = Shape<start=1, end=2>(x) s = Concat<axis=0>(one, n, two) h = Expand(fill, s)
        y = LSTM<hidden_size=2>(x, w, r, "", "", h, h)"""
    weights = {"w": noise(1, 8, 3), "r": noise(1, 8, 2), "one": ints(1), "two": ints(2)}
    before = model_of("float[4,batch,3]", body, **weights, fill=np.float32(fill))
    after, made = with_repairs(before, [REPAIR])
    assert_same_outputs(before, after)
    assert not with_repairs(after, [REPAIR])[1]
    return after if made else None


def test_a_state_of_zeros_is_left_out():
    model = recurrent(0)
    assert ops(model) == ["LSTM"]
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 1  # all that OpenCV 4 runs
    assert wrong_releases(model) == []


def test_another_state_stays():
    assert recurrent(1) is None
