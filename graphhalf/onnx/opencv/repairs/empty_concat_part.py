"""OpenCV 4 cannot hold an empty tensor, such as exporters join to others."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    axis = node.attributes["axis"].as_int()
    parts = [value for value in node.inputs if editor.shape(value)[axis] != 0]
    if len(parts) in (0, len(node.inputs)) or editor.is_from_shapes(node.outputs[0]):
        return False
    return editor.replace(node, editor.add.like(node, *parts) if parts[1:] else parts[0])


REPAIR = Repair(
    "empty_concat_part", "its empty input is left out", for_each_node(["Concat"], _rewrite)
)
