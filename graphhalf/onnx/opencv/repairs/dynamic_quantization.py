"""OpenCV up to 5.0 has none of the integer layers that ONNX Runtime's dynamic quantizer writes.

The quantizer ends each layer with `Mul(Cast(sums), Mul(input scale, kernel scale))`.
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.evaluation import settings_of
from graphhalf.onnx.opencv.analysis.shape_rules import input_at
from graphhalf.onnx.opencv.editor import Editor, full_op, operand, source
from graphhalf.onnx.opencv.levels import along_axis, decode_levels
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node
from graphhalf.precision.floats import Array

_LAYERS = {"ConvInteger": "Conv", "MatMulInteger": "MatMul"}
_LSTM = "com.microsoft.DynamicQuantizeLSTM"
_MATMUL = "com.microsoft.DynamicQuantizeMatMul"


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if full_op(node) == _LSTM:
        return _replace_lstm(editor, node)
    if full_op(node) == _MATMUL:
        kernel = _kernel(editor, operand(node, 1), operand(node, 2), input_at(node, 3), axis=-1)
        terms = [editor.add.op("MatMul", node.inputs[0], kernel), *filter(None, node.inputs[4:])]
        return editor.replace(node, editor.add.combine("Add", terms))
    cast, scales = source(node.inputs[0], "Cast"), source(node.inputs[1], "Mul")
    if cast is None or scales is None:
        return False
    sums, bias = cast.inputs[0], None
    if addition := source(sums, "Add"):
        sums, bias = addition.inputs[0], _float_bias(editor, operand(addition, 1), scales)
    if (layer := source(sums, *_LAYERS)) is None:
        return False
    x, kernel = (_float_operand(editor, layer, n, scales) for n in (0, 1))
    op, settings = _LAYERS[layer.op_type], settings_of(layer)
    if bias is None:
        return editor.replace(node, editor.add.op(op, x, kernel, **settings))
    if op == "Conv" and bias.shape == (1, editor.size(kernel, 0), *[1] * (editor.rank(kernel) - 2)):
        return editor.replace(node, editor.add.op(op, x, kernel, bias.ravel(), **settings))
    return editor.replace(
        node, editor.add.op("Add", editor.add.op(op, x, kernel, **settings), bias)
    )


def _float_operand(editor: Editor, layer: ir.Node, position: int, scales: ir.Node) -> ir.Value:
    levels, zero = operand(layer, position), input_at(layer, 2 + position)
    if quantizer := source(levels, "DynamicQuantizeLinear"):
        if quantizer.outputs[1] not in scales.inputs or quantizer.outputs[2] is not zero:
            raise LookupError("it is scaled by something else")
        return operand(quantizer)
    (scale,) = (value for value in scales.inputs if value and editor.is_constant(value))
    is_per_column = layer.op_type == "MatMulInteger" and position == 1 and editor.rank(scale) == 1
    if not is_per_column and editor.values(scale).size > 1:
        raise LookupError("its scales run along an unknown axis")
    return _kernel(editor, levels, scale, zero, axis=-1 if layer.op_type == "MatMulInteger" else 0)


def _kernel(
    editor: Editor, levels: ir.Value, scale: ir.Value, zero: ir.Value | None, axis: int
) -> ir.Value:
    rank, zeros = editor.rank(levels), editor.values(zero) if zero else np.zeros(1, np.int8)
    steps, zeros = (along_axis(x, axis, rank) for x in (editor.values(scale), zeros))
    return decode_levels(editor, levels.name or "", editor.values(levels), steps, zeros)


def _float_bias(editor: Editor, value: ir.Value, scales: ir.Node) -> Array:
    """Older quantizers divide the bias by the layer's scale and round it, to add it as integers."""
    shape = editor.fixed_shape(value)
    while node := source(value, "Cast", "Floor", "Reshape", "Round"):
        value = operand(node)
    division = source(value, "Div")
    divisor = source(division.inputs[1], "Mul") if division else None
    if division is None or divisor is None or set(divisor.inputs) != set(scales.inputs):
        raise LookupError("it is no bias")
    return editor.values(division.inputs[0]).reshape(shape)


def _replace_lstm(editor: Editor, node: ir.Node) -> bool:
    """Its kernels are transposed, and have a scale for each direction or for each of their rows."""
    kernels = []
    for position, scale in ((1, 8), (2, 10)):
        levels = operand(node, position)
        codes = editor.values(levels).transpose(0, 2, 1)
        steps, zeros = (
            editor.values(x).reshape(len(codes), -1, 1) for x in node.inputs[scale:][:2]
        )
        kernels.append(decode_levels(editor, levels.name or "", codes, steps, zeros))
    inputs = [node.inputs[0], *kernels, *node.inputs[3:8]]
    while inputs[-1] is None:
        inputs.pop()
    lstm = editor.add.node("LSTM", inputs, len(node.outputs), **settings_of(node))
    return editor.replace(node, *lstm.outputs)


def _apply(editor: Editor) -> Iterator[str]:
    if editor.nodes([*_LAYERS, _LSTM, _MATMUL]):
        yield from for_each_node(["Mul", _LSTM, _MATMUL], _rewrite, is_revealing=True)(editor)


REPAIR = Repair(
    "dynamic_quantization",
    "computed in float32, from the same 8-bit weights",
    _apply,
    is_exact=False,
)
