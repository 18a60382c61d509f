"""OpenCV 4 gives a ConvTranspose with dilations an output of the wrong size."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    dilations = node.attributes.get_ints("dilations") or [1]
    lengths = editor.fixed_shape(node.inputs[1])[2:]
    if max(dilations) == 1:
        return False
    kernel = editor.values(node.inputs[1])
    reaches = [(n - 1) * step + 1 for n, step in zip(lengths, dilations, strict=True)]
    spread = np.zeros([*kernel.shape[:2], *reaches], kernel.dtype)
    spread[tuple(slice(None, None, step) for step in (1, 1, *dilations))] = kernel
    set_attributes(node, dilations=None, kernel_shape=reaches)
    return editor.set_input(node, 1, editor.add.constant(spread, "kernel"))


REPAIR = Repair(
    "transposed_dilation",
    "its kernel is spread out with zeros",
    for_each_float_node(["ConvTranspose"], _rewrite),
)
