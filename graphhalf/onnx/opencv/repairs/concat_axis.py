"""OpenCV 4 misreads the axis of a Concat if it is counted from the end."""

import onnx_ir as ir

from graphhalf.onnx.opencv.repairs.repair import Editor, Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    axis = node.attributes.get_int("axis") or 0
    if axis >= 0 or not (rank := len(editor.sizes(node.outputs[0]))):
        return False
    node.attributes["axis"] = ir.AttrInt64("axis", axis % rank)
    return True


REPAIR = Repair(
    "concat_axis", "its axis is counted from the start", for_each_node(["Concat"], _rewrite)
)
