from graphhalf.onnx.opencv.repairs.reshape_target import REPAIR
from tests.onnx.repairing import (
    ints,
    ops,
    repaired,
    stored,
)


def reshaped(sizes, parts, more=""):
    body = f"""s = Shape(x) n = Slice(s, zero, one) t = Slice(s, one, two) {more}
        target = Concat<axis=0>({parts}) y = Reshape<allowzero=1>(x, target)"""
    return repaired(REPAIR, f"float[{sizes}]", body, zero=ints(0), one=ints(1), two=ints(2))


def target_of(model):
    assert ops(model) == ["Reshape"]
    return stored(model)[model.graph.node[0].input[1]].tolist()


def test_a_multiple_of_the_batch_becomes_the_rest():
    assert target_of(reshaped("n,3,4", "t, m, two", "m = Mul(n, two)")) == [3, -1, 2]


def test_two_open_sizes_that_keep_their_places_are_copied():
    assert target_of(reshaped("n,t,4", "n, t, two, two")) == [0, 0, 2, 2]


def test_two_open_sizes_that_move_stay():
    assert reshaped("n,t,4", "t, n, two, two") is None
