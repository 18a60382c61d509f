"""If a Concat is the only reader of the model's input, OpenCV 4 never copies that input into it."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node
from graphhalf.onnx.shapes import fed_inputs


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    for position, value in enumerate(node.inputs):
        if value is None or not value.is_graph_input() or len(value.uses()) > 1:
            continue
        leading = editor.shape(value)[: node.attributes["axis"].as_int()]
        is_in_place = all(size == 1 or not isinstance(size, int) for size in leading)
        if is_in_place and fed_inputs(editor.graph) == [value]:
            return editor.shield(node, position)
    return False


REPAIR = Repair(
    "concat_of_input", "it reads the input through an Identity", for_each_node(["Concat"], _rewrite)
)
