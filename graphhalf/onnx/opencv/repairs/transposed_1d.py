"""OpenCV 4 has a ConvTranspose only for images."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    x, kernel, get = operand(node), operand(node, 1), node.attributes.get_ints
    if editor.rank(kernel) != 3 or "output_shape" in node.attributes:
        return False
    add, (inputs, outputs, length) = editor.add, editor.fixed_shape(kernel)
    channels, pads = outputs * (node.attributes.get_int("group") or 1), get("pads")
    row = add.like(
        node,
        add.op("Reshape", x, [0, inputs, 1, -1]),
        add.reshape(kernel, [inputs, outputs, 1, length]),
        *node.inputs[2:],
        kernel_shape=[1, length],
        strides=[1, *(get("strides") or [1])],
        dilations=[1, *(get("dilations") or [1])],
        pads=[0, pads[0], 0, pads[1]] if pads else None,
        output_padding=[0, *(get("output_padding") or [0])],
    )
    return editor.replace(node, add.op("Reshape", row, [0, channels, -1]))


REPAIR = Repair(
    "transposed_1d", "computed on an image of one row", for_each_node(["ConvTranspose"], _rewrite)
)
