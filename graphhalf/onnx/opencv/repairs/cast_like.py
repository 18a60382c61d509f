"""OpenCV 4 has no CastLike."""

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.evaluation import settings_of
from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if (dtype := editor.dtype(node.inputs[1])) is None:
        return False
    settings = settings_of(node)
    return editor.replace(node, editor.add.op("Cast", node.inputs[0], to=dtype.value, **settings))


REPAIR = Repair(
    "cast_like", "written as a Cast", for_each_node(["CastLike"], _rewrite, is_revealing=True)
)
