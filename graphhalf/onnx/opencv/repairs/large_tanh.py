"""OpenCV 5.0's Tanh overflows at about 45."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.faults import can_overflow
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node

_SATURATED = 20.0
"""From here on, the result in float32 is exactly 1."""


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if not can_overflow(editor, node):
        return False
    return editor.set_input(node, 0, editor.add.clip(operand(node), -_SATURATED, _SATURATED))


REPAIR = Repair(
    "large_tanh", "its input is clipped where it saturates", for_each_float_node(["Tanh"], _rewrite)
)
