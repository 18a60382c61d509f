"""OpenCV up to 5.0 cannot broadcast a stack of constant matrices as a MatMul's second operand."""

import math

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import product
from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    x, kernel = operand(node), operand(node, 1)
    if not editor.is_constant(kernel) or editor.rank(x) < 2:
        return False
    count = math.prod(editor.fixed_shape(kernel)[:-2])
    if count == 1 or count == product(editor.shape(node.outputs[0])[:-2]):
        return False
    swapped = editor.add.op("MatMul", _transposed(editor, kernel), _transposed(editor, x))
    return editor.replace(node, _transposed(editor, swapped))


def _transposed(editor: Editor, x: ir.Value) -> ir.Value:
    *stack, rows, columns = range(editor.rank(x))
    return editor.add.op("Transpose", x, perm=[*stack, columns, rows])


REPAIR = Repair(
    "stacked_kernel",
    "computed as the transposed product, with the constant first",
    for_each_node(["MatMul"], _rewrite),
)
