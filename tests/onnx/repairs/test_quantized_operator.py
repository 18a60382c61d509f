import numpy as np

from graphhalf.onnx.opencv.repairs.quantized_operator import REPAIR
from tests.onnx.repairing import (
    floats,
    ops,
    repaired,
)

LEVELS = np.random.default_rng(0).integers(-127, 128, (8, 8)).astype(np.int8)
GRID = {
    "s": np.float32(0.06),
    "z": np.uint8(128),
    "ks": floats(0.001, 0.002).repeat(4),
    "kz": np.zeros(8, np.int8),
}


def quantized(body, **weights):
    body = f"q = QuantizeLinear(x, s, z) {body} y = DequantizeLinear(r, s, z)"
    return repaired(REPAIR, "float[n,8,8,8]", body, tolerance=0.1, **GRID, **weights)


def test_a_convolution_computes_in_float32():
    body = "r = QLinearConv(q, s, z, k, ks, kz, s, z, b)"
    model = quantized(body, k=LEVELS.reshape(8, 8, 1, 1), b=1000 * np.arange(8, dtype=np.int32))
    assert "Conv" in ops(model) and not REPAIR.is_exact


def test_a_product_and_a_sum_compute_in_float32():
    body = """m = QLinearMatMul(q, s, z, k, ks, kz, s, z)
        r = com.microsoft.QLinearAdd(m, s, z, m, s, z, s, z)"""
    assert not any(op.startswith("QLinear") for op in ops(quantized(body, k=LEVELS)))


def test_a_pooling_with_its_channels_last_stays():
    assert (
        quantized("r = com.microsoft.QLinearGlobalAveragePool<channels_last=1>(q, s, z, s, z)")
        is None
    )
