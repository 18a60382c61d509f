"""Making tensors of an open size without shape arithmetic, which OpenCV 4 cannot run."""

from collections.abc import Container, Sequence
from contextlib import suppress

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import Entry
from graphhalf.onnx.opencv.analysis.static_values import NOT_UNDERSTOOD
from graphhalf.onnx.opencv.editor import Editor, operand, source
from graphhalf.onnx.shapes import fed_inputs


def zeros_like(editor: Editor, x: ir.Value, axes: Container[int]) -> ir.Value:
    """Adds float32 zeros that have the sizes of `x` along `axes`, and 1 along its other axes."""
    cut = [axis for axis, size in enumerate(editor.shape(x)) if axis not in axes and size != 1]
    if cut:
        x = editor.add.slice(x, cut, [0] * len(cut), [1] * len(cut))
    x = editor.add.cast(x)
    return editor.add.cast(editor.add.op("Less", x, x))  # x * 0 would pass a NaN on


def zeros_along(editor: Editor, target: ir.Value, shape: Sequence[Entry], axis: int) -> ir.Value:
    """Adds zeros that have one open size of `shape`, which was computed as `target`."""
    for value in (*fed_inputs(editor.graph), *_measured_values(editor, target)):
        with suppress(*NOT_UNDERSTOOD):
            zeros = zeros_like(editor, value, [editor.shape(value).index(shape[axis])])
            return editor.add.reshape(zeros, [x if n == axis else 1 for n, x in enumerate(shape)])
    raise LookupError("no tensor has that size")


def _measured_values(editor: Editor, target: ir.Value) -> list[ir.Value]:
    """Returns the tensors from whose shapes a value is computed."""
    waiting, measured = [target], []
    for value in waiting:  # grows as it goes
        if shape := source(value, "Shape"):
            measured.append(operand(shape))
        elif (node := value.producer()) and editor.is_from_shapes(value):
            waiting += (x for x in node.inputs if x and x not in waiting)
    return measured
