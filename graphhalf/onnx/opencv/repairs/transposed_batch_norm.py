"""OpenCV 4 folds a batch norm into the ConvTranspose before it anew for each size of input.

It looks past an Identity, so a Clip without limits stands between the two.
"""

import math

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand, source
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node
from graphhalf.onnx.shapes import fed_inputs, sizes_of


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    x = layer_output = operand(node)
    while copy := source(layer_output, "Identity"):
        layer_output = operand(copy)
    if not source(layer_output, "ConvTranspose"):
        return False
    if all(value.shape and None not in sizes_of(value) for value in fed_inputs(editor.graph)):
        return False
    return editor.set_input(node, 0, editor.add.clip(x, -math.inf, math.inf))


REPAIR = Repair(
    "transposed_batch_norm",
    "a Clip without limits keeps it out of the ConvTranspose",
    for_each_float_node(["BatchNormalization", "Neg"], _rewrite),
)
