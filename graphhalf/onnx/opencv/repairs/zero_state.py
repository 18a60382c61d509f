"""OpenCV 4 cannot build an LSTM's first state of zeros for an open batch. Zeros are the default."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand, source
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node

_MOVING = ("Expand", "Identity", "Reshape", "Slice", "Tile", "Unsqueeze")


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    states = [value for value in node.inputs[5:7] if value]
    if all(map(editor.is_constant, states)) or not all(_is_zero(editor, x) for x in states):
        return False
    for position in range(5, min(len(node.inputs), 7)):
        editor.set_input(node, position, None)
    while node.inputs[-1] is None:
        node.resize_inputs(len(node.inputs) - 1)
    return True


def _is_zero(editor: Editor, value: ir.Value) -> bool:
    while not editor.is_constant(value) and (node := source(value, *_MOVING)):
        value = operand(node)
    if filling := source(value, "ConstantOfShape"):
        fill = filling.attributes.get_tensor("value")
        return fill is None or not fill.numpy().any()
    return not editor.values(value).any()


REPAIR = Repair(
    "zero_state", "its first state of zeros is left out", for_each_node(["LSTM"], _rewrite)
)
