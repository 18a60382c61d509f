"""OpenCV 4 skips every Cast, so it neither cuts off a fraction nor turns a number into 0 or 1."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand, source
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node

_ROUNDING = ("Ceil", "Floor", "Round", "Sign")


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    add, x, result = editor.add, operand(node), node.outputs[0]
    old, new = editor.dtype(x), editor.dtype(result)
    if old is None or new is None or editor.opset < 11 or editor.is_from_shapes(x):
        return False
    if new == ir.DataType.BOOL and (old.is_integer() or old == ir.DataType.FLOAT):
        is_condition = all((use.node.op_type, use.idx) == ("Where", 0) for use in result.uses())
        if is_condition and not result.is_graph_output():
            return False
        is_zero = add.cast(add.op("Equal", add.cast(x), 0.0))
        return editor.replace(node, add.op("Less", is_zero, 0.5))
    if old != ir.DataType.FLOAT or not new.is_integer() or _is_whole(x):
        return False
    whole = add.op("Where", add.op("Less", x, 0.0), add.op("Ceil", x), add.op("Floor", x))
    return editor.set_input(node, 0, whole)


def _is_whole(value: ir.Value) -> bool:
    choice = source(value, "Where")
    return all(source(x, *_ROUNDING) for x in (choice.inputs[1:] if choice else [value]))


REPAIR = Repair("skipped_cast", "its rounding is written out", for_each_node(["Cast"], _rewrite))
