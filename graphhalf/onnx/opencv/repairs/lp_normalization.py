"""OpenCV 4 has no LpNormalization."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    add, x, get = editor.add, operand(node), node.attributes.get_int
    axis = (get("axis", -1) or 0) % editor.rank(x)
    norm = add.reduce("ReduceL1" if get("p") == 1 else "ReduceL2", x, [axis])
    is_zero = add.cast(add.op("Less", norm, float(np.finfo(np.float32).tiny)))
    return editor.replace(node, add.op("Div", x, add.op("Add", norm, is_zero)))


REPAIR = Repair(
    "lp_normalization",
    "written with a reduction and Div",
    for_each_float_node(["LpNormalization"], _rewrite),
)
