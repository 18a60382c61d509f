import numpy as np

from graphhalf.onnx.opencv.repairs.static_quantization import REPAIR
from tests.onnx.repairing import (
    floats,
    ops,
    repaired,
    stored,
)

LEVELS = np.random.default_rng(0).integers(-127, 128, (8, 8, 1, 1)).astype(np.int8)
WEIGHTS = {"s": np.float32(0.02), "z": np.uint8(0), "k": LEVELS, "ks": floats(0.01, 0.02).repeat(4)}
LAYER = "w = DequantizeLinear<axis=0>(k, ks) y = Conv(d, w)"


def quantized(body):
    return repaired(REPAIR, "float[n,8,4,4]", f"{body} {LAYER}", tolerance=0.02, **WEIGHTS)


def test_the_rounding_goes_and_the_clipping_stays():
    model = quantized(
        """q = QuantizeLinear(x, s, z) p = MaxPool<kernel_shape=[2,2]>(q)
        d = DequantizeLinear(p, s, z)"""
    )
    assert ops(model) == ["Clip", "MaxPool", "Cast", "Mul", "Conv"] and not REPAIR.is_exact
    assert np.array_equal(stored(model)["k/int8"], LEVELS)


def test_a_model_with_only_its_weights_quantized_stays():
    assert quantized("d = Relu(x)") is None
