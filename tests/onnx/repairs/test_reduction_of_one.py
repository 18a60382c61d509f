import pytest

from graphhalf.onnx.opencv.repairs.reduction_of_one import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)


def reduced(op, axis, keepdims=1):
    body = f"e = Exp(x) y = Reduce{op}<axes=[{axis}], keepdims={keepdims}>(e)"
    return repaired(REPAIR, "float[n,1,4]", body)


@pytest.mark.parametrize(("op", "keepdims"), [("L2", 1), ("LogSum", 1), ("SumSquare", 0)])
def test_it_is_written_out(op, keepdims):
    assert f"Reduce{op}" not in ops(reduced(op, 1, keepdims))


def test_one_over_a_longer_axis_stays():
    assert reduced("L2", 2) is None
