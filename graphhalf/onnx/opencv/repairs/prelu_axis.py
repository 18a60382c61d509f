"""OpenCV up to 5.0 applies a PRelu's slopes along axis 1, whatever their shape says."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    add, x, slope = editor.add, operand(node), operand(node, 1)
    first = editor.rank(x) - editor.rank(slope)
    axes = {axis for axis, size in enumerate(editor.shape(slope), first) if size != 1}
    if axes <= {1} and editor.is_constant(slope):
        return False
    positive = add.op("Relu", x)
    negative = add.op("Relu", add.op("Neg", x))
    return editor.replace(node, add.op("Sub", positive, add.op("Mul", negative, slope)))


REPAIR = Repair("prelu_axis", "written with Relu and Mul", for_each_float_node(["PRelu"], _rewrite))
