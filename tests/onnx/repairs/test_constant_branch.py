import numpy as np

from graphhalf.onnx.opencv.repairs.constant_branch import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)


def branching(sizes):
    body = """s = Shape(x) size = Gather(s, one) is_one = Equal(size, one)
        y = If(is_one) <then_branch = a () => (p) { p = Relu(x) },
                        else_branch = b () => (q) { r = Neg(x) q = Abs(r) }>"""
    return repaired(REPAIR, f"float[{sizes}]", body, one=np.int64(1))


def test_a_fixed_size_chooses_the_branch():
    assert ops(branching("n,1,3")) == ["Relu"]
    assert ops(branching("n,2,3")) == ["Neg", "Abs"]


def test_an_open_size_leaves_both():
    assert branching("n,c,3") is None
