"""What OpenCV's TensorFlow importer can read, as of 4.14."""

from collections.abc import Sequence

from graphhalf.graphdef.ir.ops import op_set
from graphhalf.graphdef.ir.scopes import Scope, node_name
from graphhalf.graphdef.weights.walker import Use
from graphhalf.precision.codecs import FLOAT16, UINT8, Codec

LAYERS = op_set("""
    Abs Add AddN AddV2 ArgMax ArgMin AvgPool AvgPool3D BatchMatMul BiasAdd BlockLSTM ClipByValue
    Concat ConcatV2 Const Conv2D Conv2DBackpropInput Conv3D CropAndResize DepthwiseConv2dNative
    DetectionOutput Eltwise Elu Exp ExpandDims Flatten FusedBatchNorm FusedBatchNormV3
    FusedResizeAndPadConv2D L2Normalize LRN LeakyRelu MatMul Max MaxPool MaxPool3D MaxPoolGrad Mean
    MirrorPad Mul PReLU Pack Pad Placeholder PriorBox RealDiv Relu Relu6 Reshape ResizeBilinear
    ResizeNearestNeighbor Sigmoid Slice Softmax SpaceToBatchND Split Square Squeeze StridedSlice Sub
    Sum Tanh Transpose
    Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Floor Log Reciprocal Round Selu Sign Sin Sinh
    Softplus Softsign Sqrt Tan
""")
STEPPED_OVER = op_set("Dropout Identity PlaceholderWithDefault")
ABSORBED = op_set("BatchToSpaceND Dequantize Maximum")
"""Read as part of a neighbour, where there is the right one."""
CLEANED_UP = op_set("""
    Cast Merge Minimum Neg NoOp Pow Prod Rsqrt Shape SquaredDifference StopGradient Switch
""")
"""Read only within the patterns that OpenCV simplifies, which it skips if it has a text graph."""


def missing_ops(scope: Scope) -> list[str]:
    """Returns the graph's ops that the importer cannot read."""
    present = {scope.nodes[name].op for name in _outside_training_branches(scope)}
    return sorted(present - LAYERS - STEPPED_OVER - ABSORBED - CLEANED_UP)


def _outside_training_branches(scope: Scope) -> set[str]:
    """Returns the names of the nodes that OpenCV keeps.

    OpenCV follows only the first input of a Merge or a Switch, and drops what is then unread.
    """
    found, waiting = set(), [name for name in scope.nodes if not scope.is_read(name)]
    while waiting:
        if (name := waiting.pop()) not in found and name in scope.nodes:
            found.add(name)
            node = scope.nodes[name]
            is_choice = node.op in ("Merge", "Switch")
            waiting += map(node_name, node.input[:1] if is_choice else node.input)
    return found


def barred_storage(scope: Scope, uses: Sequence[Use], loads_alone: bool) -> dict[Codec, str]:
    """Returns the codecs that would break a pattern which OpenCV fuses, each with the reason."""
    for node, position, _, _ in uses:
        is_pattern = loads_alone and node.op == "Conv2DBackpropInput"
        if is_pattern and not scope.constant(scope.origin(node, 0)):
            return {UINT8: "OpenCV needs a Const here to work out the output's size"}
        if node.op == "Mul":
            relu = scope.origin(node, 1 - position) if position < 2 else None
            negation = scope.origin(relu, 0) if relu is not None and relu.op == "Relu" else None
            if negation is not None and negation.op == "Neg":
                reason = "OpenCV gets the sign of PReLU slopes wrong unless they are float32"
                return {FLOAT16: reason, UINT8: reason}
    return {}
