"""OpenCV 4 computes a Reshape's target once, as it reads the file, for a batch of one."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    x, target = operand(node), operand(node, 1)
    if editor.is_constant(target):
        return False
    sizes = editor.add.reshape_target(x, editor.shape(node.outputs[0]))
    if 0 in sizes:
        set_attributes(node, allowzero=None)
    return editor.set_input(node, 1, sizes)


REPAIR = Repair(
    "reshape_target",
    "its target is a constant that leaves the open sizes open",
    for_each_node(["Reshape"], _rewrite),
)
