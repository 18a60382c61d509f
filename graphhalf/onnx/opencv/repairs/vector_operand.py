"""OpenCV 4 holds a computed vector as a column, and a constant one as a row."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, source
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node

_ELEMENTWISE = (
    *("Add", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
    *("Max", "Min", "Mod", "Mul", "Pow", "Sub", "Sum", "Where"),
)


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    result, operands = node.outputs[0], [value for value in node.inputs if value]
    vectors = [x for x in operands if editor.rank(x) == 1 and editor.shape(x) != (1,)]
    computed = [x for x in vectors if not editor.is_constant(x)]
    if not computed or editor.is_from_shapes(result):
        return False
    add, rank = editor.add, editor.rank(result)
    if rank == 1 and computed == vectors and not any(source(x, "Reshape") for x in computed):
        return False
    row = [*[1] * max(rank - 1, 1), -1]
    rows = add.like(node, *(add.op("Reshape", x, row) if x in computed else x for x in operands))
    return editor.replace(node, add.op("Reshape", rows, [-1]) if rank == 1 else rows)


REPAIR = Repair(
    "vector_operand", "its vector is reshaped to a row", for_each_node(_ELEMENTWISE, _rewrite)
)
