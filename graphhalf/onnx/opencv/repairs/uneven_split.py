"""OpenCV 4 splits only into equal parts, unless the sizes are written out."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if not (parts := node.attributes.get_int("num_outputs")):
        return False
    size = editor.size(node.inputs[0], node.attributes.get_int("axis") or 0)
    most = -(-size // parts)
    if size % parts == 0 or most * (parts - 1) >= size:
        return False
    set_attributes(node, num_outputs=None)
    return editor.set_input(node, 1, [*[most] * (parts - 1), size - most * (parts - 1)])


REPAIR = Repair("uneven_split", "its sizes are written out", for_each_node(["Split"], _rewrite))
