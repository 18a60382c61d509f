"""OpenCV 5.0 cannot multiply a matrix by a vector."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    add, x, vector = editor.add, operand(node), operand(node, 1)
    if editor.rank(vector) != 1 or editor.rank(x) < 2:
        return False
    columns = add.op("MatMul", x, add.reshape(vector, [*editor.shape(vector), 1]))
    return editor.replace(node, add.reshape(columns, editor.shape(x)[:-1]))


REPAIR = Repair(
    "vector_kernel", "its vector is reshaped to a column", for_each_node(["MatMul"], _rewrite)
)
