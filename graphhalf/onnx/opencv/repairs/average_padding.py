"""OpenCV 4 counts an AveragePool's padding if the file's producer is "pytorch", and else never."""

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.windows import pads_of, windows_of
from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.open_sizes import zeros_like
from graphhalf.onnx.opencv.pooling import window_sizes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if (node.attributes.get_string("auto_pad") or "").startswith("SAME"):
        return False  # what the repair of SAME padding has left is not settled
    add, x, get = editor.add, operand(node), node.attributes.get_int
    windows = windows_of(node, editor.shape(x)[2:])
    pads, rounds_up, is_counted = pads_of(windows), bool(get("ceil_mode")), get("count_include_pad")
    if not any(pads) or bool(is_counted) == (editor.model.producer_name == "pytorch"):
        return False
    if all(window.size for window in windows):
        result = add.like(node, x, count_include_pad=int(not is_counted))
        for axis, window in enumerate(windows, 2):
            used = window_sizes(window, rounds_up, with_pads=not is_counted)
            wanted = window_sizes(window, rounds_up, with_pads=bool(is_counted))
            result = add.scale_along(result, used / wanted, axis)
        return editor.replace(node, result)
    rank = len(windows)
    if is_counted:
        padded = add.pad(x, [0, 0, *pads[:rank], 0, 0, *pads[rank:]])
        return not rounds_up and editor.replace(node, add.like(node, padded, pads=None))
    ones = add.op("Add", zeros_like(editor, x, range(2, 2 + rank)), 1.0)
    sums, shares = (add.like(node, each, count_include_pad=1) for each in (x, ones))
    return editor.replace(node, add.op("Div", sums, shares))


REPAIR = Repair(
    "average_padding",
    "it counts its padding as OpenCV does, and the border is corrected",
    for_each_float_node(["AveragePool"], _rewrite),
)
