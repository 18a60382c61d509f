"""OpenCV 4.10 needs a convolution's optional `kernel_shape`, which PyTorch now leaves out."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if "kernel_shape" in node.attributes:
        return False
    return set_attributes(node, kernel_shape=editor.fixed_shape(node.inputs[1])[2:])


REPAIR = Repair(
    "kernel_shape",
    "the size of its kernel is written out",
    for_each_node(["Conv", "ConvTranspose"], _rewrite),
)
