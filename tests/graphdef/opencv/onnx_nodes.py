"""Small ONNX models for the forms that no block of TensorFlow's ops converts to."""

import re

import numpy as np
import onnx
import onnxruntime

from tests.graphs import noise

_IMAGE, _SEQUENCE = "N,6,8,10", "N,5,6"
_STATE = """t = Transpose<perm=[1,0,2]>(x)
    s = Shape(x) n = Slice(s, [0], [1]) m = Concat<axis=0>(n, [8]) e = Expand(zero, m)
    i = Identity(e) h = Reshape(i, [1,-1,8])"""
_BACK = "r = Reshape(a, [0,-1,8]) y = Transpose<perm=[1,0,2]>(r)"
_NAMED = {"scales": [1, 1, 3, 3], "zero": 0}
_LAYER = "a = Conv<kernel_shape=[1,1]>(x, w6_6_1_1)"
_WINDOW = "kernel_shape=[3,3], strides=[2,2]"
_LINEAR = 'mode="linear", coordinate_transformation_mode'

# `w2_3` is a weight of that shape, and `[1,2]` as an input is a list of integers.
BODIES = [
    (_IMAGE, "a = Sub(x, w6_1_1) b = Mul(w1, a) c = Add(w1, b) y = Identity(c)"),
    (_IMAGE, "a = GlobalAveragePool(x) y = Add(x, a)"),
    (_IMAGE, f"{_LAYER} b = Conv<kernel_shape=[1,1]>(x, w1_6_1_1) y = Mul(a, b)"),
    (_IMAGE, "a = MatMul(x, w10_8) y = MatMul(a, x)"),
    (_IMAGE, "a = GlobalAveragePool(x) y = Flatten(a)"),
    (_IMAGE, "a = GlobalAveragePool(x) y = Squeeze(a, [2,3])"),
    (_IMAGE, f"y = ConvTranspose<{_WINDOW}, output_padding=[1,1]>(x, w6_4_3_3)"),
    (_IMAGE, f"y = AveragePool<{_WINDOW}, pads=[0,0,1,1]>(x)"),
    ("N,6,H,W", f'y = AveragePool<{_WINDOW}, auto_pad="SAME_UPPER">(x)'),
    ("N,6,H,W", f'y = MaxPool<{_WINDOW}, auto_pad="SAME_UPPER">(x)'),
    ("N,6,H,W", f'y = Conv<{_WINDOW}, auto_pad="SAME_UPPER">(x, w4_6_3_3)'),
    (_IMAGE, f'y = Resize<{_LINEAR}="align_corners">(x, , scales)'),
    ("N,6,1,10", f'y = Resize<{_LINEAR}="half_pixel">(x, , scales)'),
    (_IMAGE, f"y = MaxPool<{_WINDOW}, pads=[0,0,1,1]>(x)"),
    ("N,1,H,W", "y = Expand(x, [1,4,1,1])"),
    (_IMAGE, f"{_LAYER} y = HardSigmoid<alpha=0.3, beta=0.4>(a)"),
    (_IMAGE, "y = Conv(x, w4_6_3_3)"),
    (_IMAGE, f"{_LAYER} y = HardSwish(a)"),
    (_IMAGE, f"{_LAYER} y = Div(a, w1)"),
    (_IMAGE, f"{_LAYER} y = Sub(w1, a)"),
    (_IMAGE, f"{_LAYER} y = PRelu(a, w6_1_1)"),
    (_IMAGE, f"{_LAYER} b = Reshape(w6, [1,6,1,1]) y = Add(a, b)"),
    ("N,6", "y = Gemm<transB=1, alpha=0.5, beta=2.0>(x, w4_6, w4)"),
    (_IMAGE, "a = Sigmoid(x) b = Constant<value = float[1] {2}>() y = Div(b, a)"),
    ("N,6,H,W", "s = Shape(x) c = Cast<to=7>(s) a = Relu(x) y = Reshape(a, c)"),
    (_SEQUENCE, "y = ReduceMax<axes=[1]>(x)"),
    (_SEQUENCE, "y = ReduceSum(x, [1])"),
    (_SEQUENCE, "y = ReduceMean<axes=[1]>(x)"),
    (_SEQUENCE, "y = Gather<axis=1>(x, [4,3,2,1,0])"),
    (_SEQUENCE, f"{_STATE} a = LSTM<hidden_size=8>(t, w1_32_6, w1_32_8, w1_64, , h, h) {_BACK}"),
    (
        _SEQUENCE,
        f"""{_STATE} a, last = GRU<hidden_size=8, linear_before_reset=1>(
            t, w1_24_6, w1_24_8, w1_48, , h) {_BACK}""",
    ),
]


def examples():
    """Each model with an input and ONNX Runtime's answer to it."""
    for sizes, body in BODIES:
        constants = {name: np.array(_NAMED[name], "f4") for name in _NAMED if name in body}
        for text in re.findall(r"(?<= )\[[-\d,]+\]", body):
            constants[name := f"c{len(constants)}"] = np.array(text[1:-1].split(","), "i8")
            body = body.replace(f" {text}", f" {name}", 1)
        for name in re.findall(r"\bw[\d_]+", body):
            constants[name] = noise(*map(int, name[1:].split("_"))) / 3
        model = onnx.parser.parse_model(
            f'<ir_version: 8, opset_import: ["": 17]> g (float[{sizes}] x) => (y) {{ {body} }}'
        )
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(values, name) for name, values in constants.items()
        )
        model = onnx.shape_inference.infer_shapes(model)
        x = noise(*(int({"N": 3, "H": 8, "W": 10}.get(size, size)) for size in sizes.split(",")))
        (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
        yield model, x, y
