"""Picking constant places from each sample, in the form that every release of OpenCV runs."""

from collections.abc import Sequence

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import Entry, Shape
from graphhalf.onnx.opencv.editor import Editor
from graphhalf.precision.floats import Array


def pick_places(
    editor: Editor, x: ir.Value, layout: Sequence[Entry], places: Array, shape: Shape
) -> ir.Value:
    """Adds the nodes that take `places` from the middle axis, with `x` viewed as `layout`.

    The layout has three axes, since OpenCV 4 sometimes fails to gather from a single row.
    """
    add, is_mask = editor.add, editor.dtype(x) == ir.DataType.BOOL
    if is_mask:  # which OpenCV 5.0 cannot gather
        x = add.cast(x)
    if places.ravel().tolist() != list(range(places.size)) or places.size != layout[1]:
        x = add.gather(add.reshape(x, layout), places.ravel(), axis=1)
    x = add.reshape(x, shape)
    return add.op("Greater", x, 0.5) if is_mask else x
