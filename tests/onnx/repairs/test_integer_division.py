import numpy as np

from graphhalf.onnx.opencv.repairs.integer_division import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)


def test_the_quotient_is_rounded_towards_zero():
    model = repaired(REPAIR, "int32[n,3,8]", "y = Div(x, c)", c=np.int32(2))
    assert ops(model) == ["Mod", "Sub", "Div"]


def test_a_division_of_floats_stays():
    assert repaired(REPAIR, "float[n,3,8]", "y = Div(x, c)", c=np.float32(2)) is None
