"""Small uses of each TensorFlow op that graphhalf converts to ONNX, with seeded inputs."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tests.graphs import control_flow_v1, v1

raw, rng, inf = tf.raw_ops, np.random.default_rng(0), np.inf


class Case(NamedTuple):
    """A function of tensors, and the arrays that it is fed."""

    function: Callable
    arrays: tuple
    is_open: bool = False
    """Whether the first input is declared with open sizes, apart from an image's channels."""
    tolerance: float = 2e-5


CASES = defaultdict(list)
"""By group. The cases of a group share one graph."""


def case(function, *arrays, also_open=False, **settings):
    CASES[group].append(Case(function, arrays, **settings))
    if also_open:
        CASES[group].append(Case(function, arrays, True, **settings))


def op(name, *constants, **attrs):
    """The raw op as a function of its first inputs. `constants` are its last ones."""
    names = list(inspect.signature(getattr(raw, name)).parameters)

    def function(*inputs):
        return getattr(raw, name)(**dict(zip(names, [*inputs, *constants], strict=False)), **attrs)

    function.__qualname__ = f"{name}{constants}{attrs}"[:200]
    return function


def normal(*shape):
    return rng.normal(size=shape).astype("f4")


def ints(*values, dtype="i4"):
    return np.array(values, dtype)


def floats(*values):
    return np.array(values, "f4")


def typed(values, types):
    """The values in each of the types. Unsigned ones get their magnitudes."""
    return [(np.abs(values) if t[0] == "u" else values).astype(t) for t in types.split()]


EDGES = floats(-1e30, -80, -2.5, -1, -0.5, -1e-3, -0.0, 0, 1e-3, 0.5, 1, 1.5, 2.5, 7, 80, 1e30)
WITH_INFINITY = np.append(EDGES, floats(-inf, inf))
WHOLE = np.arange(-7, 8)
LEFT, RIGHT = WHOLE[:, None], ints(-4, -3, -1, 1, 2, 3)
LARGE = ints(2**24, 2**24 + 1, -(2**24) - 1, 2**31 - 1, 2**31 - 2, -(2**31))
CUBE, IMAGE, VOLUME = normal(3, 4, 5) * 9, normal(2, 9, 8, 4), normal(1, 5, 6, 4, 4)
EMPTY, SCALAR = normal(0, 4, 5), np.float32(1.5)

group = "one operand"
for name in """
    Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cosh Elu Erf Exp Floor IsFinite IsInf IsNan LeakyRelu
    Log Neg OnesLike Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sinh Softplus Sqrt
    Square StopGradient Tanh ZerosLike
""".split():  # noqa: SIM905
    case(op(name), WITH_INFINITY)
for name in "Cos", "Sin", "Tan", "Softsign":
    case(op(name), EDGES[1:-1])
for name in "IsFinite", "IsInf", "IsNan":
    case(op(name), floats(np.nan, 1))
case(op("LeakyRelu", alpha=-1.5), EDGES)
case(op("CheckNumerics", message=""), EDGES)
case(op("EnsureShape", shape=[3, 4, 5]), CUBE, is_open=True)
case(op("LogicalNot"), EDGES > 0)
case(lambda x: tf.identity_n([x, x + 1]), EDGES)
case(tf.as_string, ints(-3, 0, 2**31 - 1))
case(tf.strings.to_number, np.array(["-1.5", "2e3"], object))
case(lambda x: tf.maximum(x * -0.5, x), EDGES)
case(lambda x: tf.maximum(x * 0, x), ints(-3, 4))
case(lambda x: x * tf.cast(x > floats(1, 2), tf.float32), floats(1.5, 1.5))

group = "one operand, other types"
for name, x in product(("Abs", "Neg", "Sign", "Square", "Round"), typed(WHOLE, "i4 i8 f2 f8")):
    case(op(name), x)
for name, x in product(("Exp", "Floor", "Relu", "Sigmoid", "Tanh"), typed(WHOLE / 2, "f2 f8")):
    case(op(name), x)
for name, x in product(("OnesLike", "ZerosLike"), typed(WHOLE, "? u1 i8")):
    case(op(name), x)
for x, dtype in product(typed(WHOLE / 2, "f4 i4 u1 ?"), ("bool", "int64", "float16")):
    case(partial(tf.cast, dtype=dtype), x)
case(lambda x: tf.cast(tf.cast(x, tf.int32), tf.bool), floats(0.5, -0.5, 2))
case(lambda x: tf.cast(tf.cast(x, tf.float32), tf.int64), LARGE)
case(lambda x: tf.cast(x, tf.uint8), ints(-1, 256, 300))

group = "division"
for name in "Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod":
    for a, b in zip(typed(LEFT, "i4 i8 f4 f8"), typed(RIGHT, "i4 i8 f4 f8"), strict=True):
        case(op(name), a, b)
    case(op(name), LARGE[:, None], ints(-7, 3))
    case(op(name), ints(2**62 + 1, -(2**62) - 1, dtype="i8"), ints(7, dtype="i8"))
case(op("FloorDiv"), *typed(LEFT, "u1"), *typed(RIGHT, "u1"))
case(op("FloorMod"), floats(1e10, -1e10, 5.5), floats(3, 3, inf))
case(op("RealDiv"), EDGES[:, None], EDGES)
case(op("DivNoNan"), EDGES[:, None], floats(0, -2))
case(lambda x: [-tf.shape(x) % 4, tf.shape(x) % 4, tf.shape(x) // 2], CUBE, is_open=True)
case(lambda x: (tf.shape(x) - 5) // 2, CUBE, is_open=True)

group = "two operands"
for name in "Add", "AddV2", "Sub", "Mul", "Maximum", "Minimum", "SquaredDifference":
    case(op(name), WITH_INFINITY[:, None], EDGES)
    for a, b in zip(typed(LEFT, "i4 i8"), typed(RIGHT, "i4 i8"), strict=True):
        case(op(name), a, b)
for name in "Equal", "NotEqual", "Greater", "GreaterEqual", "Less", "LessEqual":
    case(op(name), WITH_INFINITY[:, None], np.append(EDGES, floats(np.nan)))
    case(op(name), LARGE[:, None], LARGE)
    case(op(name, 3), LARGE)
for name in "LogicalAnd", "LogicalOr":
    case(op(name), LEFT > 0, RIGHT > 0)
for name, dtype in product(("LeftShift", "RightShift"), ("i4", "u1")):
    case(op(name), *typed(LEFT * 9, dtype), ints(0, 1, 5, 40, dtype=dtype))
case(op("Pow"), EDGES[1:-1, None], floats(-2, 0, 0.5, 3))
case(op("Pow"), LEFT.astype("i4"), ints(0, 1, 5))
case(op("Atan2"), WITH_INFINITY[:, None], WITH_INFINITY)
case(op("Atan2"), SCALAR, -SCALAR)

group = "three operands"
for x in typed(CUBE, "f4 i4"):
    case(lambda x: tf.add_n([x, x * x, x]), x)
    case(op("ClipByValue", -2, 3), x)
    case(op("ClipByValue", 3, -2), x)
    case(op("ClipByValue"), x, x[::-1] - 9, x[::-1] + 9)
for x in typed(CUBE, "f4 i8 ?"):
    case(op("Select"), ints(1, 0, 1, dtype="?"), x, x[::-1], also_open=True)
    case(op("SelectV2"), CUBE[0] > 0, x, x[0, 0, 0])
case(lambda x: tf.where(x > 0, tf.math.log(x), 0.0), EDGES)
for limits, settings in product(
    [(-1, 1), (-6, 6), (0, 6), (0.5, 3), (-3, -1)], [{}, {"num_bits": 4, "narrow_range": True}]
):
    case(op("FakeQuantWithMinMaxVars", *limits, **settings), CUBE / 3)
case(op("FakeQuantWithMinMaxArgs", min=-2, max=5), CUBE / 3)

group = "reductions"
for name in "Sum", "Mean", "Max", "Min", "Prod":
    case(op(name, [0, -1], keep_dims=True), CUBE, also_open=True)
    case(op(name, ints()), CUBE, is_open=True)
    case(op(name, 1), CUBE.astype("i4"))
    case(op(name, 1), CUBE.astype("i8"))
for name in "Sum", "Max", "Min":
    case(op(name, 0), EMPTY, is_open=True)
    case(op(name, 1), ints([2**52 + 1, 2], [-(2**33), 2**31 + 5], dtype="i8"))
case(op("Sum", keep_dims=True), CUBE, ints(-1))
for name, axes in product(("All", "Any"), (1, [0, -1], ints())):
    case(op(name, axes), CUBE > -5)
for name, x in product(("ArgMax", "ArgMin"), typed(CUBE // 9, "f4 i4")):
    case(op(name, -2, output_type=tf.int32), x)
for name, exclusive, reverse in product(("Cumsum", "Cumprod"), (False, True), (False, True)):
    case(op(name, 1, exclusive=exclusive, reverse=reverse), CUBE, is_open=reverse)
case(op("Cumprod", -1), CUBE)
case(op("Cumsum", -1), LARGE[:3])
for name in "Softmax", "LogSoftmax":
    case(op(name), CUBE * 9)
    case(op(name), floats([0, -inf, 1]))
case(lambda *x: op("SoftmaxCrossEntropyWithLogits")(*x)[0], CUBE[0], np.abs(CUBE[1]))
case(lambda *x: op("SparseSoftmaxCrossEntropyWithLogits")(*x)[0], CUBE[0] * 30, ints(0, 4, 2, 2))

group = "matrices"
for a, b in product((False, True), repeat=2):
    case(op("MatMul", transpose_a=a, transpose_b=b), normal(4, 4), normal(4, 4))
    case(op("BatchMatMulV2", adj_x=a, adj_y=b), normal(2, 1, 3, 3), normal(2, 3, 3))
case(op("BatchMatMul"), CUBE, normal(3, 5, 2))
case(op("BatchMatMulV3", Tout=tf.float32), CUBE, normal(5, 2))
case(op("MatMul"), *typed(CUBE[0], "i4"), *typed(CUBE[1].T, "i4"))
case(lambda x, y: 2 * (x @ y) + 3 * x, normal(4, 4), normal(4, 4))
for equation in "abc,dbc->ad", "aAc,aAc->Aa", "...c,...c->...", "abc,abd->dca", "abc,ade->be":
    case(lambda *x, e=equation: raw.Einsum(inputs=x, equation=e), CUBE, CUBE[::-1], also_open=True)
case(lambda x: raw.Einsum(inputs=[x], equation="aab->ba"), normal(3, 3, 2))
case(op("MatrixDeterminant"), normal(2, 3, 3))
for limits in (0, 0), (-1, 0), (1, 2):
    case(op("MatrixBandPart", *limits), np.where(CUBE > 3, inf, CUBE))
case(op("MatrixBandPart"), CUBE > 0, np.int32(-1), np.int32(1), is_open=True)
case(lambda x: tf.eye(tf.shape(x)[1], batch_shape=[2]), CUBE, is_open=True)

group = "diagonals"
case(op("MatrixDiag"), CUBE[0])
case(op("MatrixDiagV2", 1, -1, -1, 9.0), CUBE[0])
case(op("MatrixDiagV3", [-1, 1], 5, 5, 9.0), normal(2, 3, 5))
case(op("MatrixDiagPart"), CUBE)
case(op("MatrixDiagPartV2", -1, 0.0), CUBE)
case(op("MatrixDiagPartV3", [-1, 2], 9.0), CUBE)

group = "shapes"
for x in CUBE, EMPTY, CUBE > 0:
    case(lambda x: [tf.shape(x), tf.size(x), tf.shape(x, tf.int64)], x, is_open=True)
    case(lambda x: tf.concat([x, x[:, :1]], -2), x)
    case(lambda x: tf.stack([x, x], -2), x)
    case(op("Unpack", num=4, axis=-2), x)
    case(op("Tile", [2, 1, 3]), x)
    case(op("Transpose", [2, 0, 1]), x, is_open=True)
case(lambda x: raw.Concat(concat_dim=1, values=[x, x]), CUBE)
case(op("Reshape", [-1, 10]), CUBE, is_open=True)
case(op("Reshape", [5, 0]), EMPTY, is_open=True)
case(op("Reshape"), EMPTY, ints(5, 0, 2), is_open=True)
case(lambda x, y: tf.reshape(x, [tf.shape(y)[0], -1]), CUBE, normal(6), is_open=True)
case(lambda y, x: tf.reshape(x, [tf.shape(y)[0], -1]), normal(6), CUBE, is_open=True)
case(op("ExpandDims", -2), CUBE)
case(op("Squeeze"), CUBE[:1, :, :1])
case(op("Squeeze", axis=[-1]), CUBE[:1, :, :1], is_open=True)
case(op("BroadcastTo", [2, 3, 4, 5]), CUBE[:, :1])
case(op("Fill"), ints(2, 0, 3), SCALAR)
case(op("Range"), *ints(9, -4, -3))
case(op("Range"), *floats(0.5, 900, 0.1))
case(lambda x: tf.split(x, 2, -2), CUBE, is_open=True)
case(lambda x: tf.split(x, [1, -1, 0], 2), CUBE, also_open=True)
case(op("SplitV", 1, num_split=2), CUBE, ints(-1, 3))

group = "slices"
for key in np.s_[-2:0, 1:99, ::-1, -1, 5:2, -99:2], np.s_[..., None, 3:0:-2], np.s_[:, -99::-1]:
    for each in key if len(key) > 3 else [key]:
        case(lambda x, each=each: x[each], CUBE, also_open=True)
case(op("StridedSlice", [1], [3], [2], begin_mask=1), CUBE)
for a, b in (-1, 2), (1, -1), (2, 0), (0, -9):
    case(lambda x, a, b: [x[a], x[:, a:b], x[:, b:a:-1], x[..., a:]], CUBE, *ints(a, b))
case(op("Slice", [1, 2, 0], [-1, 2, 0]), CUBE)
case(op("Slice", [-1, 1, -1]), CUBE, ints(2, 0, 3))
case(op("Slice"), CUBE, ints(2, 0, 3), ints(1, -1, -1))
for axes in [0], [-1], [0, 2], [1, 2], [0, 1, 2]:
    case(op("ReverseV2", axes), CUBE, is_open=True)
case(op("ReverseSequence", seq_dim=1), CUBE, ints(0, 4, 2))
case(op("Roll", [-7, 2], [0, -1]), CUBE, is_open=True)
case(op("Roll", [1], [1]), CUBE)
for x in typed(CUBE, "f4 u1"):
    case(op("Pad", [[0, 1], [2, 0], [1, 1]]), x)
    case(op("PadV2", [[0, 1], [2, 0], [1, 1]], 7), x)
for mode in "REFLECT", "SYMMETRIC":
    case(op("MirrorPad", [[0, 1], [3, 0], [1, 2]], mode=mode), CUBE, is_open=True)
    case(op("MirrorPad", mode=mode), CUBE, ints([0, 0], [2, 3], [1, 0]))

group = "indices"
INDICES, PLACES = ints([2, 0], [1, 1], [0, 2]), ints([0, 1], [2, 3], [0, 1])
case(op("Gather"), CUBE, INDICES)
for axis, batch_dims in (-1, 0), (1, 1), (-1, 1), (2, -1):
    case(op("GatherV2", axis, batch_dims=batch_dims), CUBE, INDICES)
case(op("GatherNd"), CUBE, PLACES)
case(op("GatherNd"), CUBE, PLACES[:0], is_open=True)
case(op("ScatterNd", [3, 4, 5]), PLACES, normal(3, 5))
for name in "Add", "Sub", "Max", "Min", "Update":
    case(op(f"TensorScatter{name}"), CUBE, PLACES, normal(3, 5) * 9)
for axis, (on, off) in product((-1, 0, 1), [(1.0, 0.0), (0, 1), (True, False)]):
    case(op("OneHot", 4, on, off, axis=axis), ints([-1, 0, 3], [4, -4, -9]))
case(op("OneHot", 3, inf, -2.0), np.int64(-1))
case(op("OneHot", 3, 1.0, 0.0), ints(2, 200, dtype="u1"))
for x in CUBE // 9, LARGE:
    case(op("TopKV2", 3), x)
case(op("TopKV2"), CUBE, np.int32(0))
case(op("InvertPermutation"), ints(2, 0, 3, 1))
for x in typed(ints(3, -1, 3, 0, -1), "f4 i4"):
    case(op("Unique"), x)
    case(op("UniqueWithCounts", out_idx=tf.int64), x)
for x in CUBE > 0, CUBE > 99, CUBE // 9:
    case(op("Where"), x)
case(op("DynamicPartition", num_partitions=3), CUBE, ints(2, 0, 2))
case(lambda i, j, x: tf.dynamic_stitch([i, j], [x, -x]), ints(0, 1, 2), ints(2, 3, 0), CUBE)
case(lambda i, x: raw.ParallelDynamicStitch(indices=[i], data=[x]), ints(1, 2, 0), CUBE)
case(op("Bincount", 4, floats()), ints([0, 3], [3, 9]))
for binary in False, True:
    case(op("DenseBincount", 2, floats(), binary_output=binary), INDICES)

group = "segments"
for name in "Sum", "Prod", "Max", "Min", "Mean":
    case(op(f"Segment{name}"), CUBE, ints(1, 1, 3))
    if name != "Mean":
        case(op(f"UnsortedSegment{name}", 4), CUBE[0], ints(2, -1, 0, 2), is_open=True)
case(op("SegmentMax"), EMPTY, ints(), is_open=True)
case(op("UnsortedSegmentMax", 3), floats(-inf, 1), ints(0, -1))
case(op("SegmentSum"), CUBE.astype("i4"), ints(1, 1, 3))
case(op("UnsortedSegmentSum", 3), LARGE[:3].repeat(2), ints(0, 0, 2, 2, 2, -5))
for name in "Sum", "Mean", "SqrtN":
    case(op(f"SparseSegment{name}"), CUBE, ints(2, 0, 2), ints(0, 2, 2))
    case(op(f"SparseSegment{name}WithNumSegments", 4), CUBE, ints(2, 0, 2), ints(0, 2, 2))

group = "sparse and ragged"
SPOTS, SPLITS = ints([0, 1], [2, 0], [2, 3], dtype="i8"), ints(0, 2, 2, 5, dtype="i8")
DENSE_SHAPE = ints(4, 4, dtype="i8")
case(op("SparseToDense", 9.0), SPOTS, DENSE_SHAPE, normal(3))
case(op("SparseToDense", 9.0), ints(0, 2), ints(4), SCALAR)
case(op("SparseReshape"), SPOTS, DENSE_SHAPE, ints(-1, 2, dtype="i8"))
case(lambda *x: op("SparseFillEmptyRows", 9.0)(*x)[:3], SPOTS, normal(3), DENSE_SHAPE)
for operation in "a-b", "intersection", "union":
    case(op("DenseToDenseSetOperation", set_operation=operation), INDICES, PLACES)
case(op("RaggedRange"), ints(0, 5, 9), ints(3, 5, 2), ints(1, 1, -3))
ragged = partial(tf.RaggedTensor.from_row_splits, validate=False)
case(lambda x, s: ragged(x, s).to_tensor(9.0), normal(5), SPLITS)
case(lambda x, s: ragged(x, s).to_tensor(shape=[4, 2]), normal(5), SPLITS)
case(lambda x, s: ragged(x, s).to_sparse().indices, normal(5), SPLITS)
case(lambda x, s: tf.gather(ragged(x, s), [2, 1, 0]).values, normal(5), SPLITS)

group = "convolutions"
KERNEL = normal(3, 2, 4, 3)
for strides, padding in product((1, 2, (3, 1)), ("SAME", "VALID")):
    case(
        partial(tf.nn.conv2d, filters=KERNEL, strides=strides, padding=padding),
        IMAGE,
        also_open=True,
    )
case(lambda x: tf.nn.conv2d(x, KERNEL[:1, :1], 4, "SAME"), IMAGE, also_open=True)
case(lambda x: tf.nn.conv2d(x, KERNEL, 1, "SAME", dilations=2), IMAGE, also_open=True)
PADS = [[0, 0], [1, 2], [0, 1], [0, 0]]
for padding in PADS, "VALID":
    case(lambda x, p=padding: tf.nn.conv2d(tf.pad(x, PADS), KERNEL, 1, p), IMAGE)
for size, padding in product((1, 3), ("SAME", "VALID")):
    case(
        lambda x, n=size, p=padding: tf.nn.atrous_conv2d(x, KERNEL[:n], 2, p), IMAGE, also_open=True
    )
case(lambda x: tf.nn.atrous_conv2d(tf.pad(x, PADS), KERNEL, 2, "SAME"), IMAGE)
for strides in 1, 2:
    case(
        op("DepthwiseConv2dNative", KERNEL, strides=[1, strides, strides, 1], padding="SAME"),
        IMAGE,
        also_open=True,
    )
case(op("Conv3D", normal(2, 3, 2, 4, 2), strides=[1, 2, 1, 2, 1], padding="SAME"), VOLUME)
case(op("BiasAdd", data_format="NCHW"), normal(2, 4, 4), normal(4))
case(op("BiasAddV1"), CUBE, normal(5))
SQUARE, ROW = normal(1, 3, 3, 4), normal(3)
case(lambda x: tf.nn.conv2d(x, KERNEL, 1, "SAME") + ROW[:, None] + 1, SQUARE)
case(lambda x: tf.nn.bias_add(tf.nn.conv2d(x, KERNEL, 1, "SAME"), ROW, "NCHW") + 1, SQUARE)
case(lambda x: tf.nn.conv2d(x, KERNEL, 1, "SAME") * ROW.reshape(1, 1, 1, 1, 3) + 1, SQUARE)
case(
    lambda x: tf.nn.conv2d(x, KERNEL, 1, "SAME") * ROW + tf.nn.conv2d(x * x, KERNEL, 1, "SAME"),
    SQUARE,
)

group = "transposed convolutions"


def transposed(kernel, stride, padding, shorter_by):
    """With a bias, to the longest size that the input can come from, less some pixels."""

    def function(x):
        extra = 0 if padding == "SAME" else np.array(kernel.shape[:2]) - 1
        extra = extra - (0 if isinstance(padding, str) else np.sum(padding, 1)[1:3])
        sizes = tf.shape(x)[1:3] * stride + extra - shorter_by
        shape = [2, sizes[0], sizes[1], 3]
        return tf.nn.bias_add(tf.nn.conv2d_transpose(x, kernel, shape, stride, padding), ROW)

    function.__qualname__ = f"transposed{kernel.shape, stride, padding, shorter_by}"
    return function


for size, stride, shorter_by in (3, 2, 0), (3, 2, 1), (1, 3, 0), (4, 3, 1):
    for padding in "SAME", "VALID":
        case(
            transposed(normal(size, size, 3, 4), stride, padding, shorter_by), IMAGE, also_open=True
        )
case(transposed(normal(4, 4, 3, 4), 2, PADS, 0), IMAGE)
case(
    lambda x: tf.nn.conv2d_transpose(x, normal(3, 3, 3, 4), [2, 18, 16, 3], 2), IMAGE, is_open=True
)
case(
    lambda x: tf.nn.conv3d_transpose(x, normal(3, 1, 2, 3, 4), [1, 10, 18, 8, 3], [2, 3, 2]), VOLUME
)

group = "pooling and norms"
for name, (size, stride, padding) in product(
    ("AvgPool", "MaxPool"),
    [(3, 2, "SAME"), (2, 3, "VALID"), (1, 4, "SAME"), (1, 2, "SAME"), (2, 1, "SAME")],
):
    window = {"ksize": [1, size, size, 1], "strides": [1, stride, stride, 1], "padding": padding}
    case(op(name, **window), IMAGE, also_open=True)
case(op("MaxPool", **window), (IMAGE * 2**26).astype("i4"))
case(lambda x: tf.nn.max_pool2d(x, 3, 2, PADS), -np.abs(IMAGE))
case(op("MaxPoolV2", [1, 2, 3, 1], [1, 2, 1, 1], padding="SAME"), IMAGE)
for flag in False, True:
    case(op("MaxPoolWithArgmax", include_batch_in_index=flag, **window), IMAGE)
for name in "AvgPool3D", "MaxPool3D":
    case(op(name, ksize=[1, 2, 3, 2, 1], strides=[1, 2, 2, 1, 1], padding="SAME"), VOLUME)
STATISTICS = np.abs(normal(4, 4))
for name, settings in product(
    ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"),
    ({"is_training": False, "epsilon": 0.1}, {"is_training": True, "exponential_avg_factor": 0.5}),
):
    case(lambda x, f=op(name, *STATISTICS, **settings): f(x)[0], IMAGE)  # noqa: B008
case(op("LRN", depth_radius=1, bias=2, alpha=0.3, beta=0.6), IMAGE)
case(op("DepthToSpace", block_size=2), normal(1, 2, 3, 8), also_open=True)
case(op("SpaceToDepth", block_size=2), IMAGE[:, 1:])
for block in [2, 2], [5, 1]:
    case(op("SpaceToBatchND", block, [[1, 0], [0, 2]]), IMAGE, is_open=True)
    case(op("BatchToSpaceND", block, [[1, 0], [0, 2]]), normal(20, 2, 3, 2), is_open=True)
for padding in "SAME", "VALID":
    case(
        op(
            "ExtractImagePatches",
            ksizes=[1, 2, 3, 1],
            strides=[1, 2, 1, 1],
            rates=[1, 1, 2, 1],
            padding=padding,
        ),
        IMAGE,
    )
for settings in {}, {"use_peephole": True, "cell_clip": 0.5, "forget_bias": 0.3}:
    cell = op("LSTMBlockCell", normal(8, 12), *normal(3, 3), normal(12), **settings)
    case(cell, normal(2, 5), normal(2, 3), normal(2, 3))

group = "resizes"
STRIP = normal(1, 14, 41, 2)
for settings, size in product(
    ({}, {"align_corners": True}, {"half_pixel_centers": True}), ([46, 47], [1, 20])
):
    case(op("ResizeBilinear", size, **settings), STRIP, also_open=True)
    case(op("ResizeNearestNeighbor", size, **settings), STRIP, also_open=True)
    # TensorFlow looks its weights up in a table of 1024 steps.
    case(op("ResizeBicubic", size, **settings), STRIP, tolerance=2e-3)
for name in "ResizeBilinear", "ResizeNearestNeighbor":
    case(op(name, [18, 16]), *typed(IMAGE * 50, "u1"))
    case(op(name), IMAGE, ints(5, 11))
for size in [3, 2], [18, 8]:
    case(op("ResizeArea", size), IMAGE)

group = "colours and boxes"
COLOURS = np.append(rng.random((1, 3, 3, 3), "f4"), np.full((1, 1, 3, 3), 0.5, "f4"), 1)
for amount in 0.0, 0.4, 3.0:
    case(op("AdjustSaturation", amount), COLOURS)
    case(op("AdjustContrastv2", amount), COLOURS)
for amount in -1.6, 0.3:
    case(op("AdjustHue", amount), COLOURS)
CROPS = floats([0.1, 0.2, 0.8, 0.9], [0.9, 0.7, 0.2, 0.1], [-0.3, 0.1, 1.2, 0.6])
for size in [3, 5], [1, 1], [9, 8]:
    case(
        op("CropAndResize", size, extrapolation_value=7),
        IMAGE,
        CROPS,
        ints(1, 0, 1),
        is_open=size[0] == 3,
    )
BOXES, SCORES = rng.random((2, 12, 4), "f4"), normal(2, 12, 3)
case(op("NonMaxSuppressionV2", 9, 0.2), BOXES[0], SCORES[0, :, 0])
for least in -0.5, 9.0:
    case(op("NonMaxSuppressionV3", 9, 0.2, least), BOXES[0], SCORES[0, :, 0])
for pad in False, True:
    case(
        op("NonMaxSuppressionV4", 9, 0.2, 0.0, pad_to_max_output_size=pad),
        BOXES[0],
        SCORES[0, :, 0],
    )
    case(
        op("NonMaxSuppressionV5", 9, 0.2, 0.0, 0.0, pad_to_max_output_size=pad),
        BOXES[0],
        SCORES[0, :, 0],
    )
    ordered = np.sort(BOXES, -1)[:, :, None] * 1.2
    case(
        op("CombinedNonMaxSuppression", 9, 30, 0.2, -1.0, pad_per_class=pad, clip_boxes=pad),
        ordered,
        SCORES,
    )
for merge, scores in (
    (False, np.where(CUBE > 9, -inf, CUBE)),
    (True, CUBE // 9),
    (True, CUBE + floats(0, 0, 0, 0, 99)),
):
    case(op("CTCGreedyDecoder", merge_repeated=merge), scores, ints(3, 0, 2, 3))

group = "spectra"
for length in 8, 16, 4:
    case(lambda x, n=length: tf.abs(tf.signal.rfft(x, [n])), normal(3, 8), tolerance=1e-4)
case(lambda x: tf.abs(tf.signal.rfft2d(x, [4, 8])), normal(1, 4, 8), tolerance=1e-4)

group = "branches and loops"


def branch(x):
    return tf.cond(
        x[0, 0, 0] > 0, lambda: tf.cast(x, tf.int32) // 4, lambda: tf.cast(x, tf.int32) % -4
    )


def stateful_branch(x):
    def checked():
        with tf.control_dependencies([tf.no_op(), tf.Assert(x[0, 0, 0] < 1e9, [x])]):
            return x + 1

    return tf.cond(x[0, 0, 0] > 0, checked, lambda: x)


def stops_early(x, stateful=False):
    def step(i, rows):
        with tf.control_dependencies([tf.Assert(i < 9, [i])] if stateful else []):
            return i + 1, rows.write(i, x[i] * 2)

    rows = tf.TensorArray(tf.float32, 3, element_shape=x.shape[1:])
    return tf.while_loop(lambda i, _: i < 2, step, [0, rows])[1].stack()


def grows(x):
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=x.shape[1:])
    return tf.while_loop(lambda i, _: i < 2, lambda i, r: (i + 1, r.write(i, x[i])), [0, rows])[
        1
    ].stack()


def grows_by_resizing(x):
    """As older releases of TensorFlow 2 wrote to a list of dynamic size."""

    def step(i, rows):
        is_full = raw.TensorListLength(input_handle=rows) <= i
        rows = tf.cond(is_full, lambda: op("TensorListResize")(rows, i + 1), lambda: rows)
        return i + 1, op("TensorListSetItem")(rows, i, x[i])

    rows = op("TensorListReserve", element_dtype=tf.float32)([4, 5], 0)
    rows = tf.while_loop(lambda i, _: i < 2, step, [0, rows])[1]
    return op("TensorListStack", [4, 5], element_dtype=tf.float32)(rows)


def in_tensorflow_1(function):
    def build(x):
        with control_flow_v1():
            return function(x)

    build.__qualname__ = f"{function.__qualname__} in TensorFlow 1"
    return build


def scan(x):
    return tf.scan(
        lambda total, row: total // 2 + row, tf.cast(x, tf.int32), tf.zeros([4, 5], tf.int32)
    )


for function in branch, in_tensorflow_1(branch), stateful_branch:
    case(function, np.abs(CUBE) * np.sign(CUBE[0, 0, 0] * CUBE))
    case(function, -np.abs(CUBE))
for function in scan, in_tensorflow_1(scan), stops_early, in_tensorflow_1(stops_early), grows:
    case(function, CUBE)
case(grows_by_resizing, CUBE)
case(partial(stops_early, stateful=True), CUBE)
case(lambda x: tf.map_fn(tf.tanh, x), CUBE[0, 0], is_open=True)

RANDOM_OPS = {
    "RandomUniform": lambda x: tf.random.uniform(tf.shape(x), -1, 3),
    "RandomUniformInt": lambda x: tf.random.uniform(tf.shape(x), -2, 3, tf.int32),
    "RandomStandardNormal": lambda x: tf.random.normal(tf.shape(x), 1, 2),
    "RandomShuffle": tf.random.shuffle,
    "Multinomial": lambda x: tf.random.categorical(x[None, :4], 20_000)[0],
    "dropout": lambda x: v1.nn.dropout(x, rate=0.5),
}
"""Functions of one vector, which can only be compared by their statistics."""
