"""OpenCV 5.0 reads beyond a single pixel as it interpolates from it."""

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.shape_rules import resize_targets
from graphhalf.onnx.opencv.editor import Editor, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node
from graphhalf.onnx.opencv.resizing import resize_mode


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    mode, coordinates = resize_mode(editor, node)
    if mode == "nearest" or coordinates == "tf_crop_and_resize":
        return False
    shape, (_, sizes) = editor.shape(node.inputs[0]), resize_targets(editor, node)
    if shape[2:] != (1, 1) or tuple(sizes[:2]) != shape[:2]:
        return False
    if editor.opset >= 11:
        set_attributes(node, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    return set_attributes(node, mode="nearest", antialias=None, exclude_outside=None)


REPAIR = Repair(
    "resize_of_one_pixel", "it repeats the pixel", for_each_node(["Resize", "Upsample"], _rewrite)
)
