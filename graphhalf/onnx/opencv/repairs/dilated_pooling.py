"""OpenCV 4 ignores the dilations of a pooling."""

import math

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.windows import pads_of, windows_of
from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.pooling import window_sizes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    x, get = operand(node), node.attributes.get_int
    windows = windows_of(node, editor.shape(x)[2:])
    is_same = (node.attributes.get_string("auto_pad") or "").startswith("SAME")
    if is_same or all(window.dilation == 1 or not window.reach for window in windows):
        return False
    add, rank, is_max = editor.add, editor.rank(x), node.op_type == "MaxPool"
    for axis, window in enumerate(windows, 2):
        sizes = window_sizes(window, bool(get("ceil_mode")), bool(get("count_include_pad")))
        if not sizes.all():
            return False
        before, span = pads_of([window])[0], (len(sizes) - 1) * window.stride + 1
        pads = [0] * 2 * rank
        pads[axis] = before
        pads[rank + axis] = max(span + window.reach - before - editor.size(x, axis), 0)
        if any(pads):
            x = add.pad(x, pads, -math.inf if is_max else 0.0)
        starts = range(0, window.reach + 1, window.dilation)
        parts = [add.op("Slice", x, [n], [n + span], [axis], [window.stride]) for n in starts]
        if is_max:
            x = add.combine("Max", parts)
        else:
            x = add.scale_along(add.combine("Add", parts), 1 / sizes, axis)
    return editor.replace(node, x)


REPAIR = Repair(
    "dilated_pooling",
    "computed from slices",
    for_each_float_node(["AveragePool", "MaxPool"], _rewrite),
)
