"""OpenCV 4.10 has no Mean."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    total = editor.add.combine("Add", [value for value in node.inputs if value])
    return editor.replace(node, editor.add.op("Div", total, float(len(node.inputs))))


REPAIR = Repair(
    "mean_of_tensors", "written with Add and Div", for_each_float_node(["Mean"], _rewrite)
)
