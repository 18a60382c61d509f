import numpy as np

from graphhalf.onnx.opencv.repairs.dynamic_quantization import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    floats,
    ints,
    ops,
    repaired,
    stored,
)

LEVELS = np.random.default_rng(0).integers(0, 256, (8, 8)).astype(np.uint8)
START = "q, s, z = DynamicQuantizeLinear(x) both = Mul(s, step)"
GRID = {"step": np.float32(0.01), "zero": np.uint8(100)}


def quantized(x, body, **weights):
    return repaired(REPAIR, x, f"{START} {body}", tolerance=0.03, **GRID, **weights)


def test_a_product_keeps_its_8_bit_weights():
    body = "i = MatMulInteger(q, k, z, zero) f = Cast<to=1>(i) y = Mul(f, both)"
    model = quantized("float[n,8]", body, k=LEVELS)
    assert ops(model)[-1] == "MatMul" and stored(model)["k/int8"].dtype == np.int8
    assert not REPAIR.is_exact


def test_a_bias_that_was_added_as_integers_joins_the_convolution():
    body = """d = Div(b, both) w = Floor(d) c = Cast<to=6>(w) r = Reshape(c, shape)
        i = ConvInteger(q, k, z, zero) a = Add(i, r) f = Cast<to=1>(a) y = Mul(f, both)"""
    weights = {"k": LEVELS.reshape(8, 2, 2, 2), "b": noise(8), "shape": ints(1, -1, 1, 1)}
    last = quantized("float[n,2,4,4]", body, **weights).graph.node[-1]
    assert (last.op_type, len(last.input)) == ("Conv", 3)


def test_an_lstm_gets_float_kernels():
    body = """y = com.microsoft.DynamicQuantizeLSTM<hidden_size=2>
        (x, w, r, "", "", "", "", "", steps, zeros, steps, zeros)"""
    kernels = {
        "w": LEVELS[None],
        "r": LEVELS[None, :2],
        "steps": floats(0.002),
        "zeros": np.uint8([120]),
    }
    assert "LSTM" in ops(repaired(REPAIR, "float[3,1,8]", body, tolerance=0.03, **kernels))


def test_sums_that_are_scaled_by_something_else_stay():
    body = """i = MatMulInteger(q, k, z, zero) f = Cast<to=1>(i) other = Mul(step, step)
        y = Mul(f, other)"""
    assert quantized("float[n,8]", body, k=LEVELS) is None
