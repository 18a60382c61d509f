"""Keeping OpenCV from wrongly fusing nodes that slimming has brought together.

OpenCV replaces certain runs of nodes by one layer, without checking that the two compute the same.
A model can owe its right results to a node that seems needless, such as an Identity in the middle
of such a run. An Identity stops each of these fusions, so one is put wherever they could go wrong.
"""

from collections.abc import Container

import onnx_ir as ir

from graphhalf.onnx.shapes import Sizes, inferred_shapes
from graphhalf.onnx.values import stored_tensor, value_names
from graphhalf.support.text import claim_name

Edge = tuple[ir.Node, int]
"""A node, and the position of one of its inputs."""

_CONVOLUTIONS = ("Conv", "ConvTranspose")
_OPS_IN_PATTERNS = frozenset(
    (
        *("Add", "Cast", "Clip", "Concat", "Constant", "ConstantOfShape", "Div", "Elu", "Equal"),
        *("Erf", "Exp", "Expand", "Floor", "Gather", "HardSigmoid", "Log", "Max", "Mul", "Pow"),
        *("Reciprocal", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum", "Resize", "Shape"),
        *("Reshape", "Slice", "Softplus", "Sqrt", "Sub", "Tanh", "Transpose", "Unsqueeze"),
        *("Upsample", "Where"),
    )
)
"""The ops from which the importer assembles Celu, HardSwish, Mish, Softmax, norms and the like."""
_ARITHMETIC = ("Add", "Div", "Max", "Min", "Mul", "Pow", "Sub", "Sum")
"""OpenCV 5.0 needs an Identity before an operand of these that has one channel."""


def edges_after_identities(graph: ir.Graph) -> set[Edge]:
    """Returns each place where a node reads the result of an Identity."""
    identities = (node for node in graph if node.op_type == "Identity")
    return {(use.node, use.idx) for node in identities for use in node.outputs[0].uses()}


def prevent_wrong_fusions(model: ir.Model, had_identity: Container[Edge]) -> None:
    """Inserts an Identity at each place in the main graph where a fusion could be wrong."""
    shapes, taken = inferred_shapes(model), value_names(model)

    def needs_identity(value: ir.Value, node: ir.Node, position: int) -> bool:
        if (source := value.producer()) is None:  # as the repair for a Concat of the input
            is_joined = value.is_graph_input() and node.op_type == "Concat"
            return is_joined and (node, position) in had_identity
        is_pattern = {source.op_type, node.op_type} <= _OPS_IN_PATTERNS
        is_map = node.op_type in _ARITHMETIC and shapes.get(value.name or "", ())[1:2] == (1,)
        # OpenCV 5.1 misreads some Resizes right after a Conv.
        is_fragile = is_pattern or is_map or node.op_type == "Resize"
        return (
            (is_fragile and (node, position) in had_identity)
            or (position == 0 and _is_misfolded_batch_norm(source, node))
            or _is_broadcast_residual(source, node, shapes)
        )

    for node in list(model.graph):
        for position, value in enumerate(node.inputs):
            if value is not None and needs_identity(value, node, position):
                identity = ir.node("Identity", [value], name="")
                identity.outputs[0].name = claim_name(f"{value.name}/unfused", taken)
                model.graph.insert_before(node, identity)
                node.replace_input_with(position, identity.outputs[0])


def _is_misfolded_batch_norm(source: ir.Node, node: ir.Node) -> bool:
    """OpenCV 5.0 folds one across an activation, and into weights that other layers read."""
    if source.op_type == "BatchNormalization" and node.op_type in _CONVOLUTIONS:
        return _shares_weights(node)
    if node.op_type != "BatchNormalization":
        return False
    if source.op_type in _CONVOLUTIONS:
        return _shares_weights(source)
    earlier = (value.producer() for value in source.inputs if value)
    fused = (*_CONVOLUTIONS, "Add", "BatchNormalization")
    return any(each is not None and each.op_type in fused for each in earlier)


def _shares_weights(layer: ir.Node) -> bool:
    return any(len(x.uses()) > 1 or x.is_graph_output() for x in layer.inputs[1:] if x)


def _is_broadcast_residual(source: ir.Node, node: ir.Node, shapes: dict[str, Sizes]) -> bool:
    """OpenCV 5 adds a residual inside the convolution, which needs both to have one shape."""
    if source.op_type not in _CONVOLUTIONS or node.op_type not in ("Add", "Sum"):
        return False
    computed = (value for value in node.inputs if value and stored_tensor(value) is None)
    return len({shapes.get(value.name or "") for value in computed}) > 1
