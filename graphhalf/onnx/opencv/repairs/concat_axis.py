"""OpenCV 4 misreads the axis of a Concat if it is counted from the end."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    axis = node.attributes["axis"].as_int()
    return axis < 0 and set_attributes(node, axis=axis % editor.rank(node.outputs[0]))


REPAIR = Repair(
    "concat_axis", "its axis is counted from the start", for_each_node(["Concat"], _rewrite)
)
