"""OpenCV 5.0 cannot broadcast a map of one channel while that is in its blocked layout."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node

_BLOCKING = ("AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "MaxPool")
_PLAIN = ("Cast", "Gather", "Gemm", "Identity", "MatMul", "Reduce", "Softmax")
_FARTHEST = 16


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    whole = editor.shape(node.outputs[0])
    if len(whole) != 4 or whole[1] == 1:
        return False
    is_changed = False
    for position, value in enumerate(node.inputs):
        if editor.rank(value) == 4 and editor.shape(value)[1] == 1 and _can_be_blocked(value):
            is_changed = editor.shield(node, position)
    return is_changed


def _can_be_blocked(value: ir.Value | None) -> bool:
    """Convolutions and poolings give that layout, and most other ops pass it on."""
    sources = [value]
    for each in sources:  # grows as it goes
        node = each.producer() if each else None
        if node is None or node.op_type.startswith(_PLAIN):
            continue
        if node.op_type in _BLOCKING or len(sources) > _FARTHEST:
            return True
        sources += node.inputs
    return False


REPAIR = Repair(
    "single_channel_operand",
    "it reads its operand of one channel through an Identity",
    for_each_node(["Add", "Div", "Max", "Min", "Mul", "Pow", "Sub", "Sum"], _rewrite),
)
