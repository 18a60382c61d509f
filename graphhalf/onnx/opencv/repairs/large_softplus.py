"""OpenCV's Softplus overflows at about 90."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.faults import can_overflow
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node

_LINEAR = 20.0
"""From here on, the result in float32 equals the input. Below, it is larger than the input."""
_VANISHED = -120.0


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if not can_overflow(editor, node):
        return False
    add, x = editor.add, operand(node)
    return editor.replace(node, add.op("Max", x, add.like(node, add.clip(x, _VANISHED, _LINEAR))))


REPAIR = Repair(
    "large_softplus", "large inputs pass by it", for_each_float_node(["Softplus"], _rewrite)
)
