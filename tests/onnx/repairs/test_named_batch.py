from graphhalf.onnx.opencv.repairs.named_batch import REPAIR
from tests.onnx.repairing import (
    repaired,
)


def test_the_batch_of_a_matrix_loses_its_name():
    model = repaired(REPAIR, "float[n,4]", "y = Relu(x)")
    assert not model.graph.input[0].type.tensor_type.shape.dim[0].ListFields()


def test_the_batch_of_a_sequence_keeps_it():
    assert repaired(REPAIR, "float[n,3,4]", "y = Relu(x)") is None
