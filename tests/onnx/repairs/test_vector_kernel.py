from graphhalf.onnx.opencv.repairs.vector_kernel import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def test_a_vector_becomes_a_column():
    model = repaired(REPAIR, "float[n,3,4]", "y = MatMul(x, k)", k=noise(4))
    assert ops(model) == ["Reshape", "MatMul", "Reshape"]


def test_a_column_stays():
    assert repaired(REPAIR, "float[n,3,4]", "y = MatMul(x, k)", k=noise(4, 1)) is None
