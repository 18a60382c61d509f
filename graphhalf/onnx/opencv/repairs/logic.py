"""OpenCV 4 has no And, Or, Xor or Not. It holds a mask as floats that are 0 or 1."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if editor.is_from_shapes(node.outputs[0]):
        return False
    add, masks = editor.add, [_as_floats(editor, operand(node, n)) for n in range(len(node.inputs))]
    if node.op_type == "Not":
        return editor.replace(node, add.op("Less", masks[0], 0.5))
    if node.op_type == "Xor":
        return editor.replace(node, add.op("Greater", add.op("Abs", add.op("Sub", *masks)), 0.5))
    threshold = 1.5 if node.op_type == "And" else 0.5
    return editor.replace(node, add.op("Greater", add.op("Add", *masks), threshold))


def _as_floats(editor: Editor, mask: ir.Value) -> ir.Value:
    return editor.add.op("Cast", mask, to=ir.DataType.FLOAT.value)


REPAIR = Repair(
    "logic",
    "computed with float arithmetic",
    for_each_node(["And", "Not", "Or", "Xor"], _rewrite),
)
