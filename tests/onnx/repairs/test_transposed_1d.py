from graphhalf.onnx.opencv.repairs.transposed_1d import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
    stored,
)


def test_a_sequence_becomes_one_row():
    body = "y = ConvTranspose<strides=[2], pads=[1,1], output_padding=[1]>(x, k, b)"
    model = repaired(REPAIR, "float[n,4,6]", body, k=noise(4, 3, 4), b=noise(3))
    assert ops(model).count("Reshape") == 3 and "k" in stored(model)


def test_an_image_stays():
    assert (
        repaired(REPAIR, "float[n,4,1,6]", "y = ConvTranspose(x, k)", k=noise(4, 3, 1, 4)) is None
    )
