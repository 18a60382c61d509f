from graphhalf.onnx.opencv.repairs.transposed_batch_norm import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def normalized(sizes):
    body = "t = ConvTranspose(x, k) y = BatchNormalization(t, v, b, b, v)"
    weights = {"k": noise(2, 4, 2, 2), "b": noise(4), "v": abs(noise(4)) + 2}
    return repaired(REPAIR, f"float[{sizes}]", body, **weights)


def test_on_an_open_batch_the_two_are_kept_apart():
    assert ops(normalized("n,2,3,3")) == ["ConvTranspose", "Clip", "BatchNormalization"]


def test_at_fixed_sizes_they_stay():
    assert normalized("2,2,3,3") is None
