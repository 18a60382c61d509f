"""OpenCV 5.1 misreads some layers that compute in 8 bits, and OpenCV 4 lacks others.

Each becomes a float layer between a DequantizeLinear and a QuantizeLinear, for the next repair.
"""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.evaluation import settings_of
from graphhalf.onnx.opencv.editor import Editor, full_op
from graphhalf.onnx.opencv.levels import along_axis, decode_levels
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node

_OF_ONE = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "Sigmoid")
_OPS = {
    "QLinearConv": "Conv",
    "QLinearMatMul": "MatMul",
    "com.microsoft.QGemm": "Gemm",
    **{f"com.microsoft.QLinear{op}": op for op in (*_OF_ONE, "Add", "Concat", "Mul", "Softmax")},
}


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    op, settings, inputs = _OPS[full_op(node)], settings_of(node), [*node.inputs, None, None, None]
    if settings.pop("channels_last", 0):
        return False
    if op == "Softmax" and (settings.pop("opset") >= 13) != (editor.opset >= 13):
        return False
    if op == "Concat":
        starts, grid = range(2, len(node.inputs), 3), inputs[:2]
    elif op in (*_OF_ONE, "Softmax"):
        starts, grid = range(1), inputs[3:5]
    else:
        starts, grid = range(0, 6, 3), inputs[7:9] if op == "Gemm" else inputs[6:8]
    axis = 0 if op == "Conv" or settings.get("transB") else -1
    operands = [_as_floats(editor, inputs[start : start + 3], axis) for start in starts]
    if bias := {"Conv": inputs[8:9], "Gemm": inputs[6:7]}.get(op, [None])[0]:
        scale = editor.values(inputs[1]).ravel() * editor.values(inputs[4]).ravel()
        scale *= settings.get("alpha", 1)
        operands.append(editor.add.constant((editor.values(bias) * scale).astype(np.float32)))
    result = editor.add.op(op, *operands, **settings)
    if grid[0] is not None:
        result = editor.add.op("QuantizeLinear", result, *_with_zero_point(grid))
    return editor.replace(node, result)


def _as_floats(editor: Editor, triple: Sequence[ir.Value | None], axis: int) -> ir.Value:
    levels, scale, zero = triple
    if levels is None or not editor.is_constant(levels):
        return editor.add.op("DequantizeLinear", levels, *_with_zero_point([scale, zero]))
    rank, zeros = editor.rank(levels), editor.values(zero) if zero else np.zeros(1, np.int8)
    steps, zeros = (along_axis(each, axis, rank) for each in (editor.values(scale), zeros))
    return decode_levels(editor, levels.name or "", editor.values(levels), steps, zeros)


def _with_zero_point(grid: Sequence[ir.Value | None]) -> Sequence[ir.Value | None]:
    if grid[1] is None:
        raise LookupError("only the zero point tells the type of its levels")
    return grid


REPAIR = Repair(
    "quantized_operator",
    "computed in float32, from the same 8-bit weights",
    for_each_node(_OPS, _rewrite, is_revealing=True),
    is_exact=False,
)
