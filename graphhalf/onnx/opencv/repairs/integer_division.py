"""OpenCV 4 divides integers as floats, as when a detector turns a TopK's indices into rows."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand, source
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    x, divisor = operand(node), operand(node, 1)
    if editor.dtype(x) not in (ir.DataType.INT32, ir.DataType.INT64) or editor.opset < 10:
        return False
    if editor.is_from_shapes(node.outputs[0]) or _is_multiple(x, divisor):
        return False
    remainder = editor.add.op("Mod", x, divisor, fmod=1)
    return editor.set_input(node, 0, editor.add.op("Sub", x, remainder))


def _is_multiple(value: ir.Value, divisor: ir.Value) -> bool:
    difference = source(value, "Sub")
    remainder = source(difference.inputs[1], "Mod") if difference else None
    if difference is None or remainder is None:
        return False
    return tuple(remainder.inputs) == (difference.inputs[0], divisor)


REPAIR = Repair(
    "integer_division", "its remainder is subtracted first", for_each_node(["Div"], _rewrite)
)
