"""OpenCV 5.0 computes SAME padding wrongly, and OpenCV 4 does for SAME_LOWER or with dilations."""

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.windows import POOLINGS, Window, pads_of, windows_of
from graphhalf.onnx.opencv.editor import Editor, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if not (node.attributes.get_string("auto_pad") or "").startswith("SAME"):
        return False
    windows = windows_of(node, editor.shape(node.inputs[0])[2:])
    if node.op_type != "Conv" and not all(map(_follows_the_standard, windows)):
        return False
    return set_attributes(node, pads=pads_of(windows), auto_pad=None, ceil_mode=None)


def _follows_the_standard(window: Window) -> bool:
    """ONNX Runtime's poolings ignore dilations as they pad, and may pad by less than nothing."""
    left_over = window.stride - 1 if window.size is None else (window.size - 1) % window.stride
    return window.dilation == 1 and left_over <= window.reach


REPAIR = Repair(
    "same_padding", "its padding is written out", for_each_node(["Conv", *POOLINGS], _rewrite)
)
