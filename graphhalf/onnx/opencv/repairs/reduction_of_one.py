"""OpenCV up to 5.0 skips a reduction over axes of size 1, even one that changes each value."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node

_OPS = {"ReduceL1": "Abs", "ReduceL2": "Abs", "ReduceLogSum": "Log", "ReduceSumSquare": "Mul"}


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    add, x, axes = editor.add, operand(node), editor.integers(node, "axes", 1)
    if not axes or any(editor.shape(x)[axis] != 1 for axis in axes):
        return False
    op = _OPS[node.op_type]
    result = add.op(op, x, x) if op == "Mul" else add.op(op, x)
    if not node.attributes.get_int("keepdims", 1):
        result = add.reduce("ReduceSum", result, axes, keepdims=0)
    return editor.replace(node, result)


REPAIR = Repair(
    "reduction_of_one", "written as its effect on one value", for_each_float_node(_OPS, _rewrite)
)
