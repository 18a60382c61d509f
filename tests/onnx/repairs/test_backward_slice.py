import pytest

from graphhalf.onnx.opencv.repairs.backward_slice import REPAIR
from tests.onnx.repairing import (
    ints,
    ops,
    repaired,
)


def sliced(step):
    bounds = {"a": ints(-1 if step < 0 else 0, 1), "b": ints(-99 if step < 0 else 99, 4)}
    body = "y = Slice(x, a, b, axes, steps)"
    return repaired(REPAIR, "float[n,5,6]", body, **bounds, axes=ints(1, 2), steps=ints(step, 2))


@pytest.mark.parametrize("step", [-1, -2])
def test_a_step_backwards_becomes_a_gather(step):
    assert ops(sliced(step)) == ["Gather", "Slice"]


def test_a_step_forwards_stays():
    assert sliced(2) is None
