"""Rewrites a Reshape to an image, or a swap of its rows and columns, to go through NCHW.

OpenCV holds an image channels first, and loses track of the layout on any other route.
"""

import numpy as np

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import (
    add_op,
    become,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import is_fixed

_TO_CHANNELS_LAST = [0, 2, 3, 1]


@each_node(["Reshape", "Transpose"])
def reach_images_through_nchw(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Makes a Reshape or a Transpose produce NCHW, followed by a Transpose to NHWC."""
    x, shape = node.input[0], shapes.shape(node.name)
    if len(shape) != 4:
        return False
    if node.op == "Transpose":
        if shapes.sizes(node.input[1]) != [0, 2, 1, 3]:
            return False
        planes = add_op(scope, node, "Transpose", x, [0, 3, 2, 1])
    else:
        _, height, width, channels = shape
        is_pixel = (height, width) == (1, 1) and len(shapes.shape(x)) == 2
        if is_pixel or not is_fixed(*shape[1:]) or _is_for_nchw(scope, shapes, node):
            return False
        rows = x
        if shapes.of(x) != (shape[0], height * width, channels):
            rows = add_op(scope, node, "Reshape", x, np.array([-1, height * width, channels]))
        if channels == 1:  # OpenCV would take that size for the height, so there are two at first
            rows = add_op(scope, node, "ConcatV2", rows, rows, 2, N=2)
        columns = add_op(scope, node, "Transpose", rows, [0, 2, 1])
        target = np.array([-1, shapes.shape(columns)[1], height, width])
        planes = add_op(scope, node, "Reshape", columns, target)
        if channels == 1:
            image = add_op(scope, node, "Transpose", planes, _TO_CHANNELS_LAST)
            become(scope, node, "Slice", image, [0] * 4, [-1, -1, -1, 1])
            return True
    become(scope, node, "Transpose", planes, _TO_CHANNELS_LAST)
    return True


def _is_for_nchw(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    return any(
        ops.is_channels_first(reader)
        or (reader.op == "Transpose" and shapes.sizes(reader.input[1]) == _TO_CHANNELS_LAST)
        for reader, _, _ in scope.readers(node.name)
    )
