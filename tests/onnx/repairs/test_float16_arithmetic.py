import numpy as np

from graphhalf.onnx.opencv.repairs.float16_arithmetic import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    assert_same_outputs,
    model_of,
    ops,
    repaired,
    stored,
    with_repairs,
)

KERNEL = noise(8, 8, 1, 1).astype(np.float16)


def test_the_layers_compute_in_float32_and_the_weights_stay_float16():
    body = "h = Cast<to=10>(x) c = Conv(h, k) r = Relu(c) y = Cast<to=1>(r)"
    model = repaired(REPAIR, "float[n,8,3,3]", body, tolerance=0.01, k=KERNEL)
    assert ops(model) == ["Cast", "Conv", "Relu", "Cast"] and stored(model)["k"].dtype == np.float16
    assert not REPAIR.is_exact


def test_an_input_and_an_output_keep_their_type():
    before = model_of("float16[n,8,3,3]", "y = Conv(x, k)", k=KERNEL)
    after, _ = with_repairs(before, [REPAIR])
    assert (
        ops(after) == ["Cast", "Cast", "Conv", "Cast"] and after.graph.input == before.graph.input
    )
    assert_same_outputs(before, after, 0.01)


def test_weights_that_are_only_stored_as_float16_stay():
    assert repaired(REPAIR, "float[n,8,3,3]", "w = Cast<to=1>(k) y = Conv(x, w)", k=KERNEL) is None
