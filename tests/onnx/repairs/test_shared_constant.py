from graphhalf.onnx.opencv.repairs.shared_constant import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ints,
    repaired,
    stored,
)


def shared(body):
    return repaired(REPAIR, "float[1,2,4]", body, c=noise(1, 2, 4), at=ints(1))


def test_each_concat_gets_its_own_copy():
    model = shared("r = Relu(x) a = Concat<axis=1>(r, c) y = Concat<axis=1>(a, c)")
    assert len(stored(model)) == 3


def test_indices_that_are_also_bounds_are_copied():
    assert shared("g = Gather<axis=2>(x, at) y = ReduceSum(g, at)")


def test_arithmetic_goes_on_sharing():
    assert shared("a = Add(x, c) y = Mul(a, c)") is None
