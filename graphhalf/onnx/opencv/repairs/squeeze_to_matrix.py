"""OpenCV 4 fixes the batch at one in a Squeeze, such as follows a global pooling."""

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import is_fixed
from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    axes, shape = editor.integers(node, "axes", 1), editor.shape(node.outputs[0])
    if not axes or min(axes) < 2 or len(shape) != 2 or is_fixed(shape):
        return False
    return editor.replace(node, editor.add.op("Flatten", node.inputs[0]))


REPAIR = Repair("squeeze_to_matrix", "written as a Flatten", for_each_node(["Squeeze"], _rewrite))
