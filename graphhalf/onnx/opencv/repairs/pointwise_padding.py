"""OpenCV 5.0 ignores the padding of a convolution whose window is one pixel."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    pads = list(node.attributes.get_ints("pads", ()))
    if not any(pads) or set(editor.fixed_shape(node.inputs[1])[2:]) != {1}:
        return False
    rank = len(pads) // 2
    padded = editor.add.pad(operand(node), [0, 0, *pads[:rank], 0, 0, *pads[rank:]])
    set_attributes(node, pads=None)
    return editor.set_input(node, 0, padded)


REPAIR = Repair(
    "pointwise_padding", "its padding is a Pad before it", for_each_float_node(["Conv"], _rewrite)
)
