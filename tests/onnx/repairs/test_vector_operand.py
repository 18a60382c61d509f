from graphhalf.onnx.opencv.repairs.vector_operand import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def test_a_vector_meets_a_constant_as_a_row():
    assert ops(repaired(REPAIR, "float[5]", "y = Mul(x, c)", c=noise(5))) == [
        "Reshape",
        "Mul",
        "Reshape",
    ]


def test_a_computed_vector_is_broadcast_as_a_row():
    body = "m = ReduceMean<axes=[0], keepdims=0>(x) y = Sub(x, m)"
    assert ops(repaired(REPAIR, "float[3,5]", body)) == ["ReduceMean", "Reshape", "Sub"]


def test_a_constant_vector_stays():
    assert repaired(REPAIR, "float[3,5]", "y = Mul(x, c)", c=noise(5)) is None
