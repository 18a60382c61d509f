import pytest

from graphhalf.onnx.opencv.repairs.many_reduced_axes import REPAIR
from tests.onnx.repairing import (
    ints,
    ops,
    repaired,
)


def reduced(op, axes, keepdims=1):
    body = f"a = Abs(x) y = Reduce{op}<keepdims={keepdims}>(a, axes)"
    return repaired(REPAIR, "float[n,3,3,2,2]", body, 18, axes=ints(*axes))


@pytest.mark.parametrize("op", ["L2", "LogSum", "LogSumExp", "Max", "Mean", "SumSquare"])
@pytest.mark.parametrize(("axes", "keepdims"), [((1, 2, 4), 1), ((1, 2, 3, -1), 0)])
def test_it_is_done_in_two_stages(op, axes, keepdims):
    assert len(ops(reduced(op, axes, keepdims))) == 3


def test_all_axes_go_unnamed():
    assert len(reduced("Sum", range(5)).graph.node[-1].input) == 1


def test_two_axes_stay():
    assert reduced("Mean", (2, 3)) is None
