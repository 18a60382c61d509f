"""OpenCV 4 does not see that the global pooling of an image of open size gives one pixel."""

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import is_fixed
from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node

_REDUCTIONS = {"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"}


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    x = operand(node)
    if is_fixed(editor.shape(x)[2:]):
        return False
    axes = [*range(2, editor.rank(x))]
    return editor.replace(node, editor.add.reduce(_REDUCTIONS[node.op_type], x, axes))


REPAIR = Repair("global_pooling", "written as a reduction", for_each_node(_REDUCTIONS, _rewrite))
