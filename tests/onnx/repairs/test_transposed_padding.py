from graphhalf.onnx.opencv.repairs.transposed_padding import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import ops, repaired


def transposed(pads):
    text = f"""(float[1,2,4,4] x) => (float[1,3,?,?] y) {{
        y = ConvTranspose<kernel_shape=[3,3], strides=[2,2], pads={pads}>(x, k) }}"""
    return repaired(REPAIR, text, (1, 2, 4, 4), k=noise(2, 3, 3, 3))


def test_uneven_padding_becomes_a_slice():
    model = transposed([0, 1, 1, 0])
    assert ops(model) == ["ConvTranspose", "Slice"] and model.graph.output[0].name == "y"


def test_even_padding_stays():
    assert transposed([1, 0, 1, 0]) is None
