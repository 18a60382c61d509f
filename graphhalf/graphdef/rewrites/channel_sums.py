"""Writes a Sum or a Mean over an image's channels, as in a layer norm, as a convolution by ones.

OpenCV's own layer for it fails on the next frame, as soon as the batch or the size changes.
"""

import numpy as np

from graphhalf.graphdef.ir.editing import add_op, become
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes


@each_node(["Mean", "Sum"])
def convolve_channel_sums(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Replaces such a reduction with a 1x1 Conv2D."""
    x, shape = node.input[0], shapes.shape(node.input[0])
    if len(shape) != 4 or shapes.sizes(node.input[1]) not in ([3], [-1]):
        return False
    if not attr(node, "keep_dims", "b") or not isinstance(channels := shape[3], int):
        return False
    ones = np.ones((1, 1, channels, 1))
    if node.op == "Sum":
        become(scope, node, "Conv2D", x, ones, strides=[1] * 4, padding="VALID")
    else:
        sums = add_op(scope, node, "Conv2D", x, ones, strides=[1] * 4, padding="VALID")
        become(scope, node, "Mul", sums, 1 / channels)
    return True
