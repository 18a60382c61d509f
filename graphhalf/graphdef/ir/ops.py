"""What graphhalf knows about TensorFlow's ops."""

from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import attr, has_flag
from graphhalf.precision.layout import KernelLayout


def op_set(names: str) -> frozenset[str]:
    """Returns the set of the op names in a text, which are separated by white space."""
    return frozenset(names.split())


CONVOLUTIONS = op_set("Conv Conv2D Conv3D DepthwiseConv2dNative _FusedConv2D")
TRANSPOSED_CONVOLUTIONS = op_set(
    "Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput"
)
MATRIX_PRODUCTS = op_set("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3 SparseMatMul _FusedMatMul")
LOOKUPS = op_set("Gather GatherV2 GatherNd SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN")
BATCH_NORMS = op_set("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
VARIABLES = op_set("Variable VariableV2 VarHandleOp")
FRAME_STARTS = op_set("Enter Merge Switch")
ADDITIONS = op_set("Add AddV2 BiasAdd")
RESIZES = op_set("ResizeBilinear ResizeNearestNeighbor")
BINARY = op_set("Add AddV2 Maximum Minimum Mul Pow RealDiv SquaredDifference Sub")
ACTIVATIONS = op_set("""
    Abs Ceil Cos Elu Erf Erfc Exp Floor LeakyRelu Log Neg Reciprocal Relu Relu6 Round Rsqrt Selu
    Sigmoid Sign Sin Softplus Softsign Sqrt Square Tanh
""")
KEEP_THE_SHAPE = (
    ACTIVATIONS
    | BATCH_NORMS
    | op_set("""
    BiasAdd Cast ClipByValue Dequantize Dropout Identity L2Normalize LRN LogSoftmax
    PlaceholderWithDefault ReverseV2 Softmax StopGradient
""")
)

KERNEL_POSITIONS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(CONVOLUTIONS | TRANSPOSED_CONVOLUTIONS, (1,)),
    **dict.fromkeys(MATRIX_PRODUCTS | {"Einsum"}, (0, 1)),
    **dict.fromkeys(LOOKUPS, (0,)),
    **dict.fromkeys(("BlockLSTM", "BlockLSTMV2"), (4,)),
    **dict.fromkeys(("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3", "LSTMBlockCell"), (3,)),
    "Dilation2D": (1,),
    "FusedPadConv2D": (2,),
    "FusedResizeAndPadConv2D": (3,),
    "GRUBlockCell": (2, 3),
    "SparseTensorDenseMatMul": (3,),
}
"""The weighted ops, with the inputs at which each takes a kernel."""

CARRIERS: dict[str, int] = {
    **dict.fromkeys(
        op_set("""
            BroadcastTo CheckNumerics EnsureShape Enter Exit ExpandDims Identity NextIteration Pad
            PreventGradient Reshape ReverseV2 Slice Snapshot SplitV Squeeze StopGradient
            StridedSlice Switch Tile Transpose Unpack
        """),
        0,
    ),
    "Split": 1,
}
"""Ops that pass on the values at one input, at most moving them about."""

JOINERS = op_set("Concat ConcatV2 Pack")
ARITHMETIC = op_set("""
    Add AddV2 FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel
    Maximum Minimum Mul Neg QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4
    RealDiv Rsqrt Sqrt Square Sub Sum
""")


def takes_kernel(node: NodeDef, position: int) -> bool:
    """Returns whether the node's input at `position` is a kernel."""
    return position in KERNEL_POSITIONS.get(node.op, ())


def is_channels_first(node: NodeDef) -> bool:
    """Returns whether the node's `data_format` puts the channels first, as NCHW does."""
    return bool(attr(node, "data_format", "s", b"").upper().startswith((b"NC", b"CHANNELS_FIRST")))


def kernel_layout(node: NodeDef, position: int, shape: tuple[int, ...]) -> KernelLayout:
    """Returns which axes of a kernel that `node` reads are output channels, and which spatial."""
    last = len(shape) - 1
    window = tuple(range(last - 1))
    if last < 1:
        return KernelLayout(shape)
    if node.op.startswith("Depthwise"):
        return KernelLayout(shape, (last - 1, last), window)
    if node.op in TRANSPOSED_CONVOLUTIONS:
        return KernelLayout(shape, (last - 1,), window)
    if node.op in CONVOLUTIONS:
        return KernelLayout(shape, (last,), window)
    if node.op in LOOKUPS:
        return KernelLayout(shape, (0,))
    if node.op in MATRIX_PRODUCTS:
        flags = ("transpose_b", "adj_y") if position else ("transpose_a", "adj_x")
        is_transposed = has_flag(node, *flags)
        return KernelLayout(shape, (last if is_transposed != bool(position) else last - 1,))
    return KernelLayout(shape, (last,))
