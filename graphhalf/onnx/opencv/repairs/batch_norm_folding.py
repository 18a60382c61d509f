"""OpenCV 5.0 folds a batch norm across an activation, and into weights that other layers read."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand, source
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node

_SEEN = ("LeakyRelu", "PRelu", "Relu")
"""The activations across which it does not fold."""
_OTHER_LAYERS = (
    "Add",
    "AveragePool",
    "BatchNormalization",
    "Concat",
    "Conv",
    "Identity",
    "MaxPool",
)


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if node.op_type == "Conv":
        is_padded = any(node.attributes.get_ints("pads", ()))
        follows_norm = source(node.inputs[0], "BatchNormalization") is not None
        return follows_norm and not is_padded and _shares_weights(node) and editor.shield(node, 0)
    activation = operand(node).producer()
    if activation is None or activation.op_type in (*_SEEN, *_OTHER_LAYERS):
        return False
    return _follows_convolution(activation) and editor.shield(node, 0)


def _follows_convolution(activation: ir.Node) -> bool:
    """An activation that is written as several ops, such as Swish, ends with one or two Muls."""
    inner = [source(value, "Mul") for value in activation.inputs]
    operands = [value for node in (activation, *inner) if node for value in node.inputs]
    return any(source(value, "BatchNormalization", "Conv") for value in operands)


def _shares_weights(layer: ir.Node) -> bool:
    weights = [value for value in layer.inputs[1:] if value]
    return any(len(x.uses()) > 1 or x.is_graph_output() for x in weights)


REPAIR = Repair(
    "batch_norm_folding",
    "an Identity keeps the batch norm and the convolution apart",
    for_each_node(["BatchNormalization", "Conv"], _rewrite),
)
