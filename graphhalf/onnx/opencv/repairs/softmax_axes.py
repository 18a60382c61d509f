"""Before opset 13 a Softmax spans all axes from `axis` on. OpenCV up to 5.0 takes only one."""

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import product
from graphhalf.onnx.opencv.editor import Editor, operand, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if editor.opset >= 13:
        return False
    add, x, shape = editor.add, operand(node), editor.shape(node.inputs[0])
    axis = (node.attributes.get_int("axis", 1) or 0) % len(shape)
    if all(size == 1 for size in shape[axis + 1 :]):
        is_misread = editor.opset == 12 and axis < len(shape) - 1  # the default is taken for -1
        return is_misread and "axis" not in node.attributes and set_attributes(node, axis=axis)
    rows = add.reshape(x, [product(shape[:axis]), product(shape[axis:])])
    return editor.replace(node, add.reshape(add.like(node, rows, axis=1), shape))


REPAIR = Repair(
    "softmax_axes",
    "it runs along one axis, which is written out",
    for_each_node(["LogSoftmax", "Softmax"], _rewrite),
)
