"""OpenCV 5 adds a residual inside the convolution before it, which needs both in one shape."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, source
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if len(node.inputs) != 2 or any(map(editor.is_constant, node.inputs)):
        return False
    positions = [n for n, value in enumerate(node.inputs) if _ends_convolution(value)]
    if not positions:
        return False
    a, b = map(editor.shape, node.inputs)
    if len(a) == len(b) and all((x == 1) == (y == 1) for x, y in zip(a, b, strict=True)):
        return False
    for position in positions:
        editor.shield(node, position)
    return True


def _ends_convolution(value: ir.Value | None) -> bool:
    if norm := source(value, "BatchNormalization"):
        value = norm.inputs[0]
    return source(value, "Conv", "ConvTranspose") is not None


REPAIR = Repair(
    "broadcast_residual",
    "it reads the convolution through an Identity",
    for_each_node(["Add", "Sum"], _rewrite),
)
