"""Keeps large values from a Tanh or a Softplus, which overflow in OpenCV at about 45 and 90."""

import math

from graphhalf.graphdef.ir.editing import add_op, become
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes

_LIMIT = 20.0
"""From here on, Tanh gives exactly 1 in float32, and Softplus gives its input."""


@each_node(["Softplus"])
def bypass_softplus(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Clips the input of a Softplus, and adds to its result what was cut off."""
    x, reader = node.input[0], scope.only_reader(node.name)
    if _bounds(scope, shapes, scope.origin(node, 0))[1] <= _LIMIT:
        return False
    clipped = add_op(scope, node, "ClipByValue", x, -math.inf, _LIMIT)
    curve = add_op(scope, node, "Softplus", clipped)
    if reader and reader.node.op == "Tanh":  # as in Mish, where the excess makes no difference
        become(scope, reader.node, "Tanh", curve)
    excess = add_op(scope, node, "Relu", add_op(scope, node, "Sub", x, _LIMIT))
    become(scope, node, "AddV2", curve, excess)
    return True


@each_node(["Tanh"])
def clip_before_tanh(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Clips the input of a Tanh where that saturates."""
    low, high = _bounds(scope, shapes, scope.origin(node, 0))
    if max(-low, high) <= _LIMIT:
        return False
    become(scope, node, "Tanh", add_op(scope, node, "ClipByValue", node.input[0], -_LIMIT, _LIMIT))
    return True


def _bounds(scope: Scope, shapes: Shapes, node: NodeDef | None) -> tuple[float, float]:
    """Returns the range of a node's result, which is infinite if nothing is known of it."""
    if node and node.op in ("Relu6", "Sigmoid", "Softmax", "Tanh"):
        return -1.0, 6.0
    if node and node.op == "Softplus":
        clip = scope.origin(node, 0)
        if clip and clip.op == "ClipByValue":
            return 0.0, max(_bounds(scope, shapes, clip)[1], _LIMIT)
    if node and node.op == "ClipByValue":
        low, high = map(shapes.scalar, node.input[1:3])
        if low is not None and high is not None:
            return low, high
    return -math.inf, math.inf
