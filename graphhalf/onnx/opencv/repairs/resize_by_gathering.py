"""OpenCV resizes only the rows and columns of an image, and only in a few ways."""

import math

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node
from graphhalf.onnx.opencv.resizing import interpolation_matrix, is_resized_correctly, resized_axes


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if is_resized_correctly(editor, node):
        return False
    add, x, axes = editor.add, operand(node), resized_axes(editor, node)
    # Gathering is fastest along the first axes, so the last ones are gathered while it is small.
    is_growing = math.prod(editor.size(node.outputs[0], n) / editor.size(x, n) for n in axes) > 1
    for axis in axes[::-1] if is_growing else axes:
        matrix = interpolation_matrix(editor, node, axis)
        if matrix.shape[1] == 1:
            matrix = np.ones_like(matrix)
        taps = np.count_nonzero(matrix, axis=1).max()
        places = np.argsort(-np.abs(matrix), axis=1, kind="stable")[:, :taps]
        shares = np.take_along_axis(matrix, places, axis=1)
        places = np.where(shares != 0, places, places[:, :1])
        parts = [
            add.scale_along(add.gather(x, places[:, n], axis), shares[:, n], axis)
            for n in range(taps)
        ]
        x = add.combine("Add", parts)
    return editor.replace(node, x)


REPAIR = Repair(
    "resize_by_gathering",
    "computed as weighted sums of gathered rows and columns",
    for_each_float_node(["Resize", "Upsample"], _rewrite),
)
