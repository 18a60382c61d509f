"""Writes `dilations`, which OpenCV ignores, as SpaceToBatchND and BatchToSpaceND."""

import numpy as np

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import (
    add_op,
    become,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs, int_list
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import is_fixed


@each_node(["Conv2D", "DepthwiseConv2dNative"])
def dilate_through_the_batch(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Writes a dilated convolution on an image of fixed size as one without `dilations`."""
    (x, kernel), rates = data_inputs(node), int_list(node, "dilations")[1:3]
    padding, sizes = attr(node, "padding", "s"), shapes.shape(x)[1:3]
    if set(rates) <= {1} or set(int_list(node, "strides")) != {1} or ops.is_channels_first(node):
        return False
    if padding == b"EXPLICIT" or not is_fixed(*sizes):
        return False
    reach = np.zeros(2, int)
    if padding == b"SAME":
        reach = (np.array(shapes.shape(kernel)[:2]) - 1) * rates
    extra = -(np.array(sizes) + reach) % rates
    pads = np.stack([reach // 2, reach - reach // 2 + extra], 1)
    blocks = add_op(scope, node, "SpaceToBatchND", x, rates, pads)
    result = add_op(scope, node, node.op, blocks, kernel, strides=[1] * 4, padding="VALID")
    become(scope, node, "BatchToSpaceND", result, rates, np.stack([0 * extra, extra], 1))
    return True
