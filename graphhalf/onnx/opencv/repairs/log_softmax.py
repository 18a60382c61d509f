"""OpenCV takes the logarithm of a finished Softmax, which is zero about 90 below the best score."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.faults import can_overflow
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    add, x, is_old = editor.add, operand(node), editor.opset < 13
    axis = (node.attributes.get_int("axis", 1 if is_old else -1) or 0) % editor.rank(x)
    spans_several_axes = is_old and set(editor.shape(x)[axis + 1 :]) - {1}
    if spans_several_axes or not can_overflow(editor, node):
        return False
    # The largest probability is never near zero, and each score lies a known gap below it.
    gaps = add.op("Sub", x, add.reduce("ReduceMax", x, [axis]))
    best = add.reduce("ReduceMax", add.op("Softmax", x, axis=axis), [axis])
    return editor.replace(node, add.op("Add", gaps, add.op("Log", best)))


REPAIR = Repair(
    "log_softmax",
    "only its largest probability goes through the logarithm",
    for_each_float_node(["LogSoftmax"], _rewrite),
)
