"""Pads an image of one row or column itself, before a depthwise convolution of 3x3.

OpenCV's fast path for that convolution reads beyond such an image. OpenCV merges an even Pad into
the convolution, so one Pad adds the starts and another the ends.
"""

import numpy as np

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import add_op, set_attr
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, int_list
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import is_fixed


@each_node(["DepthwiseConv2dNative"])
def pad_narrow_images(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Replaces the convolution's SAME padding, or an even Pad before it, with two uneven Pads."""
    if ops.is_channels_first(node) or set(int_list(node, "dilations")) - {1}:
        return False
    x, source, padding = node.input[0], scope.origin(node, 0), attr(node, "padding", "s")
    if shapes.shape(node.input[1])[:2] != (3, 3) or not is_fixed(*shapes.shape(x)[1:3]):
        return False
    pads = np.zeros((4, 2), int)
    if padding == b"SAME":
        sizes, strides = np.array(shapes.shape(x)[1:3]), int_list(node, "strides")[1:3]
        total = (2 - (sizes - 1) % strides).clip(0)
        pads[1:3] = np.stack([total // 2, total - total // 2], 1)
    elif padding == b"VALID" and source and source.op == "Pad":
        given = shapes.constant(source.input[1])
        if given is not None and np.array_equal(*given.T):
            x, pads = source.input[0], given
    if not pads[1:3].any() or 1 not in shapes.shape(x)[1:3]:
        return False
    for side in ([1, 0], [0, 1]):
        x = add_op(scope, node, "Pad", x, pads * side)
    scope.set_inputs(node, [x, *node.input[1:]])
    set_attr(node, "padding", "VALID")
    return True
