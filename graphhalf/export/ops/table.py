"""The list of the TensorFlow ops that are converted. Any other op is refused."""

from onnx import TensorProto

from graphhalf.export.ops import arithmetic, images, indexing, layers, loops
from graphhalf.export.ops.node import InexactError, Node, Rule
from graphhalf.graphdef.ir.ops import op_set

_RIGHT_IN_TF2ONNX = op_set("""
    Abs Acos Acosh Add AddV2 AdjustContrastv2 All Any ArgMax ArgMin Asin Asinh Atan Atanh
    BatchToSpaceND BroadcastTo Ceil CheckNumerics ComplexAbs Concat ConcatV2 Const Cos Cosh Cumsum
    DenseBincount DenseToDenseSetOperation DepthToSpace Div DivNoNan DynamicPartition Elu
    EnsureShape Equal Erf Exp ExpandDims Fill Floor Gather GatherNd GreaterEqual Identity IdentityN
    If IsFinite IsInf IsNan LRN LSTMBlockCell LeakyRelu LessEqual Log LogSoftmax LogicalAnd
    LogicalNot LogicalOr MatrixDeterminant MatrixDiag MatrixDiagPart MatrixDiagPartV2
    MatrixDiagPartV3 MatrixDiagV2 MatrixDiagV3 Maximum Minimum MirrorPad Mul Neg NoOp
    NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NotEqual OnesLike Pack Pad
    Placeholder Pow RFFT RFFT2D RaggedGather RaggedRange RaggedTensorToSparse RaggedTensorToTensor
    RandomShuffle RealDiv Reciprocal Relu Relu6 Rint Rsqrt Selu Shape Sigmoid Sign Sin Sinh Size
    Softmax SoftmaxCrossEntropyWithLogits Softplus Softsign SpaceToBatchND SpaceToDepth
    SparseReshape Split Sqrt Square SquaredDifference Squeeze StatelessIf StopGradient
    StringToNumber Sub Sum Tan Tanh TensorListFromTensor TensorListGetItem TensorListLength
    TensorListReserve TensorListResize TensorListSetItem TensorListStack TensorScatterAdd
    TensorScatterMax TensorScatterMin TensorScatterSub TensorScatterUpdate Tile Transpose Unpack
    Where ZerosLike
""")
_BY_RULE: dict[Rule, str] = {
    arithmetic.angle: "Atan2",
    arithmetic.as_string: "AsString",
    arithmetic.cast: "Cast",
    arithmetic.clip: "ClipByValue",
    arithmetic.comparison: "Greater Less",
    arithmetic.cumulative_product: "Cumprod",
    arithmetic.einsum: "Einsum",
    arithmetic.fake_quantization: "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars",
    arithmetic.floored_quotient: "FloorDiv",
    arithmetic.floored_remainder: "FloorMod",
    arithmetic.matrix_product: "BatchMatMul BatchMatMulV2 BatchMatMulV3 MatMul",
    arithmetic.multinomial: "Multinomial",
    arithmetic.number_range: "Range",
    arithmetic.random_numbers: "RandomStandardNormal RandomUniform RandomUniformInt",
    arithmetic.reduction: "Max Mean Min Prod",
    arithmetic.rounding: "Round",
    arithmetic.selection: "Select SelectV2",
    arithmetic.shift: "LeftShift RightShift",
    arithmetic.sparse_cross_entropy: "SparseSoftmaxCrossEntropyWithLogits",
    arithmetic.sum_of_all: "AddN",
    arithmetic.truncated_quotient: "TruncateDiv",
    arithmetic.truncated_remainder: "Mod TruncateMod",
    images.area: "ResizeArea",
    images.combined_suppression: "CombinedNonMaxSuppression",
    images.crop_and_resize: "CropAndResize",
    images.hue: "AdjustHue",
    images.interpolation: "ResizeBicubic ResizeBilinear",
    images.nearest_neighbour: "ResizeNearestNeighbor",
    images.saturation: "AdjustSaturation",
    images.suppression: "NonMaxSuppressionV5",
    indexing.band: "MatrixBandPart",
    indexing.bincount: "Bincount",
    indexing.fill_empty_rows: "SparseFillEmptyRows",
    indexing.inverse_permutation: "InvertPermutation",
    indexing.gather: "GatherV2",
    indexing.greedy_decoder: "CTCGreedyDecoder",
    indexing.one_hot: "OneHot",
    indexing.reshape: "Reshape",
    indexing.reverse: "ReverseV2",
    indexing.reverse_sequence: "ReverseSequence",
    indexing.roll: "Roll",
    indexing.scatter: "ScatterNd",
    indexing.segments: """
        SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum SparseSegmentMean
        SparseSegmentMeanWithNumSegments SparseSegmentSqrtN SparseSegmentSqrtNWithNumSegments
        SparseSegmentSum SparseSegmentSumWithNumSegments UnsortedSegmentMax UnsortedSegmentMin
        UnsortedSegmentProd UnsortedSegmentSum
    """,
    indexing.slice_by_size: "Slice",
    indexing.sparse_to_dense: "SparseToDense",
    indexing.split_by_sizes: "SplitV",
    indexing.stitch: "DynamicStitch ParallelDynamicStitch",
    indexing.strided_slice: "StridedSlice",
    indexing.top_k: "TopKV2",
    indexing.unique: "Unique UniqueWithCounts",
    layers.batch_norm: "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    layers.bias: "BiasAdd BiasAddV1",
    layers.convolution: "Conv2D Conv3D DepthwiseConv2dNative",
    layers.padding: "PadV2",
    layers.patches: "ExtractImagePatches",
    layers.pooling: "AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolV2 MaxPoolWithArgmax",
    layers.transposed_convolution: "Conv2DBackpropInput Conv3DBackpropInputV2",
    loops.loop: "StatelessWhile While",
}
RULES = {op: rule for rule, names in _BY_RULE.items() for op in names.split()}
ACCEPTED_OPS = _RIGHT_IN_TF2ONNX | {*RULES}

_ONLY_FIRST_OUTPUT = op_set("""
    FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 SoftmaxCrossEntropyWithLogits
    SparseSoftmaxCrossEntropyWithLogits
""")
# tf2onnx holds a spectrum as two real tensors, which only these ops understand.
_WITH_COMPLEX_NUMBERS = op_set("ComplexAbs RFFT RFFT2D")
_COMPLEX = {TensorProto.COMPLEX64, TensorProto.COMPLEX128}


def convert_node(node: Node) -> None:
    """Converts one node to ONNX exactly, or raises an error that says why it cannot be."""
    if node.op not in ACCEPTED_OPS:
        raise InexactError(f"there is no conversion for {node.op}")
    types = {node.graph.get_dtype(value) for value in (*node.inputs, *node.outputs)}
    if types & _COMPLEX and node.op not in _WITH_COMPLEX_NUMBERS:
        raise InexactError("it has complex numbers")
    if TensorProto.STRING in types and node.op in ("Equal", "NotEqual"):
        raise InexactError("it compares strings")
    others = node.outputs[1:] if node.op in _ONLY_FIRST_OUTPUT else []
    if any(map(node.graph.find_output_consumers, others)):
        raise InexactError("an output that is meant for training is read")

    results = RULES[node.op](node) if node.op in RULES else None
    if results is None:
        node.convert_as_usual()
    elif results:
        node.replace_with([results] if isinstance(results, str) else results)
