"""OpenCV 4 goes wrong in a reduction over three neighboring axes, or over all axes by name."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node

_STAGES = {
    **{op: (op, op) for op in ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum")},
    "LogSum": ("Sum", "LogSum"),
    "SumSquare": ("SumSquare", "Sum"),
}
"""For each reduction, the two that compute it one after the other."""


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    add, x, rank = editor.add, operand(node), editor.rank(node.inputs[0])
    axes = sorted({axis % rank for axis in editor.integers(node, "axes", 1) or ()})
    if axes and len(axes) == rank:
        return editor.replace(node, add.like(node, x, axes=None, noop_with_empty_axes=None))
    if len(axes) < 3 or not editor.is_float32(x):
        return False
    first, later = (f"Reduce{op}" for op in _STAGES[node.op_type.removeprefix("Reduce")])
    keepdims = node.attributes.get_int("keepdims", 1) or 0
    middle = "ReduceSum" if later == "ReduceLogSum" else later
    x, axes = add.reduce(first, x, axes[-2:], keepdims), axes[:-2]
    while len(axes) > 2:
        x, axes = add.reduce(middle, x, axes[-2:], keepdims), axes[:-2]
    return editor.replace(node, add.reduce(later, x, axes, keepdims))


REPAIR = Repair(
    "many_reduced_axes",
    "it reduces two axes at a time, or all by default",
    for_each_node([f"Reduce{op}" for op in _STAGES], _rewrite),
)
