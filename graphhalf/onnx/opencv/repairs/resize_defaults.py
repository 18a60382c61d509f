"""OpenCV 4 needs a Resize's `mode`, and for a linear one its coordinates, written out."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node
from graphhalf.onnx.opencv.resizing import resize_mode


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    mode, coordinates = resize_mode(editor, node)
    is_changed = set_attributes(node, mode=mode)
    is_assumed = mode == "linear" and editor.model.producer_name == "pytorch"
    if editor.opset < 11 or is_assumed or (mode == "nearest" and not is_changed):
        return is_changed
    return set_attributes(node, coordinate_transformation_mode=coordinates) or is_changed


REPAIR = Repair(
    "resize_defaults",
    "its default attributes are written out",
    for_each_node(["Resize", "Upsample"], _rewrite),
)
