"""OpenCV 5.0 cannot broadcast a map of one channel over a convolution's result."""

import onnx_ir as ir

from graphhalf.onnx.building import Builder
from graphhalf.onnx.opencv.repairs.repair import Editor, Repair, for_each_node
from graphhalf.onnx.shapes import is_map_of


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if editor.opset < 8:  # which has no Expand
        return False
    sizes = [editor.sizes(value) for value in node.inputs]
    for position, (own, other) in enumerate(zip(sizes, sizes[::-1], strict=True)):
        value = node.inputs[position]
        if value is None or value.is_initializer() or not is_map_of(own, other):
            continue
        if channels := other[1]:
            expanded = Builder(editor.graph, node.name or "").op(
                "Expand", value, [1, channels, 1, 1]
            )
            node.replace_input_with(position, expanded)
            return True
    return False


REPAIR = Repair(
    "single_channel_operand",
    "its operand of one channel is expanded",
    for_each_node(["Add", "Div", "Mul", "Sub"], _rewrite),
)
