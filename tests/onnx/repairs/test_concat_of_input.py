from graphhalf.onnx.opencv.repairs.concat_of_input import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def test_an_input_that_only_a_concat_reads_passes_an_identity():
    model = repaired(REPAIR, "float[1,3,4]", "y = Concat<axis=1>(x, c)", c=noise(1, 2, 4))
    assert ops(model) == ["Identity", "Concat"]


def test_an_input_with_another_reader_stays():
    assert repaired(REPAIR, "float[1,3,4]", "r = Relu(x) y = Concat<axis=1>(x, r)") is None
