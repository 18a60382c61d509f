import numpy as np
import pytest

from graphhalf.onnx.opencv.repairs.constant_folding import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ints,
    model_of,
    ops,
    repaired,
    stored,
    with_repairs,
)

RAMP = """s = Shape(x) size = Gather(s, axis) steps = Range(zero, size, one)
    ramp = Cast<to=1>(steps) y = Add(x, ramp)"""
NUMBERS = {"axis": np.int64(2), "zero": np.int64(0), "one": np.int64(1)}


def test_what_follows_from_fixed_sizes_is_stored_and_the_batch_stays_open():
    model = repaired(REPAIR, "float[n,3,4]", RAMP, **NUMBERS)
    assert ops(model) == ["Add"] and stored(model)["ramp"].tolist() == [0, 1, 2, 3]


def test_what_follows_from_an_open_size_stays():
    assert repaired(REPAIR, "float[n,3,w]", RAMP, **NUMBERS) is None


@pytest.mark.parametrize(
    "body", ["c = Expand(column, shape)", "c = ConstantOfShape(shape)", "c = Mul(column, row)"]
)
def test_a_result_that_would_blow_the_file_up_is_not_stored(body):
    sizes = {"column": noise(400, 1), "row": noise(1, 400), "shape": ints(400, 400)}
    assert repaired(REPAIR, "float[n,1,1]", f"{body} y = Add(x, c)", **sizes) is None


def test_a_large_result_is_stored_if_it_replaces_as_much():
    body = "k = Concat<axis=1>(a, b) y = MatMul(x, k)"
    model = repaired(REPAIR, "float[n,300]", body, a=noise(300, 200), b=noise(300, 200, seed=1))
    assert list(stored(model)) == ["k"]


@pytest.mark.parametrize(
    "body", ["k = Cast<to=1>(half)", "w = Cast<to=1>(half) k = Transpose<perm=[1,0]>(w)"]
)
def test_a_narrow_weight_stays_narrow(body):
    half = noise(8, 8).astype(np.float16)
    assert repaired(REPAIR, "float[n,8]", f"{body} y = MatMul(x, k)", half=half) is None


def test_random_numbers_are_no_constant():
    model = model_of("float[1,3]", "r = RandomUniform<shape=[1,3]>() s = Abs(r) y = Add(x, s)")
    assert with_repairs(model, [REPAIR])[1] == []
