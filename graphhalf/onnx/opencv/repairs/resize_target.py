"""OpenCV 4 needs a Resize's scales or sizes as a constant with an entry for every axis."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.shape_rules import input_at, resize_targets
from graphhalf.onnx.opencv.analysis.sizes import Entry, Size, quotient
from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node
from graphhalf.onnx.opencv.resizing import resize_mode


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    sizes_given = input_at(node, 3)
    is_computed = sizes_given is not None and not editor.is_constant(sizes_given)
    if not is_computed and "axes" not in node.attributes:
        return False
    mode, coordinates = resize_mode(editor, node)
    if coordinates == "tf_crop_and_resize":
        return False
    shape, (scales, sizes) = editor.shape(node.inputs[0]), resize_targets(editor, node)
    scales = scales or [_scale(*pair, mode == "nearest") for pair in zip(shape, sizes, strict=True)]
    roi = node.inputs[1] if editor.opset < 13 else None
    result = editor.add.like(node, node.inputs[0], roi, np.array(scales, np.float32), axes=None)
    return editor.replace(node, result)


def _scale(old: Size, new: Entry, is_nearest: bool) -> float:
    """Returns the scale that gives this size in float32, in which the product is rounded down."""
    if isinstance(factor := quotient(new, old), int):
        return factor
    if not (isinstance(old, int) and isinstance(new, int)):
        raise LookupError("it depends on an open size")
    scale = np.float32(new) / np.float32(old)
    if float(scale) * old >= new:
        return float(scale)
    if is_nearest:
        raise LookupError("a larger scale could pick other pixels")
    return float(np.nextafter(scale, np.float32(np.inf)))


REPAIR = Repair(
    "resize_target", "it takes a constant scale for each axis", for_each_node(["Resize"], _rewrite)
)
