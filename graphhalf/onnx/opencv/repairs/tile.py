"""OpenCV 4.10 tiles correctly only along the first axis that is longer than 1."""

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import is_fixed
from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    x, repeats = operand(node), editor.values(node.inputs[1]).tolist()
    shape = editor.shape(x)
    axes = [axis for axis, count in enumerate(repeats) if count != 1]
    if not axes or 0 in repeats or all(size == 1 for size in shape[: axes[-1]]):
        return False
    if is_fixed(shape) and all(shape[axis] == 1 for axis in axes):
        return editor.replace(node, editor.add.op("Expand", x, editor.fixed_shape(node.outputs[0])))
    for axis in axes[::-1]:
        x = editor.add.op("Concat", *[x] * repeats[axis], axis=axis)
    return editor.replace(node, x)


REPAIR = Repair("tile", "written as an Expand or a Concat", for_each_node(["Tile"], _rewrite))
