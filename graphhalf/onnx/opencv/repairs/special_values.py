"""OpenCV 4 has no IsNaN or IsInf. PyTorch's attention uses the first for wholly masked rows."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, full_op, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node

_LARGEST = float(np.finfo(np.float32).max)


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    add, x = editor.add, operand(node)
    if node.op_type == "IsInf":
        up, down = (node.attributes.get_int(f"detect_{n}", 1) for n in ("positive", "negative"))
        if up:
            return editor.replace(
                node, add.op("Greater", add.op("Abs", x) if down else x, _LARGEST)
            )
        return bool(down) and editor.replace(node, add.op("Less", x, -_LARGEST))
    if editor.opset < 11:  # before which Equal takes no floats
        return False
    is_number, result = add.op("Equal", x, x), node.outputs[0]
    choices = result.consumers()
    if result.is_graph_output() or any(
        full_op(each) != "Where" or result in each.inputs[1:] for each in choices
    ):
        return editor.replace(node, add.op("Less", add.cast(is_number), 0.5))
    for choice in choices:  # swapping the two sides saves the negation
        _, if_nan, otherwise = choice.inputs
        for position, value in enumerate((is_number, otherwise, if_nan)):
            editor.set_input(choice, position, value)
    return editor.replace(node)


REPAIR = Repair(
    "special_values", "written as a comparison", for_each_float_node(["IsInf", "IsNaN"], _rewrite)
)
