"""OpenCV 5.1 refuses or misreads a model that rounds its activations to 8 bits.

The rounding goes, but the clipping stays: a quantizer drops each Relu that it makes needless.
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.shape_rules import input_at
from graphhalf.onnx.opencv.editor import Editor, label_of, operand, source
from graphhalf.onnx.opencv.levels import along_axis, decode_levels
from graphhalf.onnx.opencv.repairs.repair import Repair
from graphhalf.precision.floats import Array

_MOVING = (
    *("Flatten", "Gather", "Identity", "MaxPool", "Reshape", "Slice"),
    *("Squeeze", "Transpose", "Unsqueeze"),
)
_RANGES = {ir.DataType.INT8: (-128, 127), ir.DataType.UINT8: (0, 255)}


def _apply(editor: Editor) -> Iterator[str]:
    nodes = editor.nodes(["DequantizeLinear"])
    if all(editor.is_constant(node.outputs[0]) for node in nodes):
        return  # only its weights are quantized, which OpenCV reads
    for node in nodes:
        label = label_of(node)
        if editor.attempt(node, _rewrite):
            yield label
    editor.forget()


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if node.attributes.get_int("block_size") or not editor.is_float32(node.outputs[0]):
        return False
    levels, moves = operand(node), []
    while move := source(levels, *_MOVING):
        levels = operand(move)
        moves.append(move)
    scale, zero = _grid(editor, node)
    if moves and scale.size > 1:
        return False
    if quantizer := source(levels, "QuantizeLinear"):
        if scale.size > 1 or not all(map(np.array_equal, _grid(editor, quantizer), (scale, zero))):
            return False
        dtype = editor.dtype(levels) or ir.DataType.UNDEFINED
        low, high = ((end - zero.item()) * scale.item() for end in _RANGES[dtype])
        x = editor.add.clip(editor.add.cast(operand(quantizer)), low, high)
    else:
        codes, axis = editor.values(levels), node.attributes.get_int("axis", 1) or 0
        if codes.dtype not in (np.int8, np.uint8, np.int32):
            return False
        scale, zero = (along_axis(each, axis, codes.ndim) for each in (scale, zero))
        x = decode_levels(editor, levels.name or "", codes, scale, zero)
    for move in reversed(moves):
        x = editor.add.like(move, x, *move.inputs[1:])
    return editor.replace(node, x)


def _grid(editor: Editor, node: ir.Node) -> tuple[Array, Array]:
    scale, zero = editor.values(node.inputs[1]).ravel(), input_at(node, 2)
    return scale, editor.values(zero).ravel() if zero else np.zeros(scale.shape, np.int8)


REPAIR = Repair(
    "static_quantization",
    "its weights are decoded as it loads, and its activations are no longer rounded",
    _apply,
    is_exact=False,
)
