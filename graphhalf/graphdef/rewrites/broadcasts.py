"""Broadcasts a tensor explicitly, since OpenCV broadcasts few operands correctly.

One channel is repeated by a kernel of ones, and one pixel by a resize.
"""

import numpy as np

from graphhalf.graphdef.ir.editing import (
    add_op,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import is_fixed, reshape_target


@each_node(["Add", "AddV2", "Maximum", "Minimum", "Mul", "RealDiv", "Sub"])
def spread_operands(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Expands each computed operand of an elementwise op to the shape of the result."""
    inputs = [
        x if shapes.is_constant(x) else _spread(scope, shapes, node, x) for x in node.input[:2]
    ]
    if inputs == node.input[:2]:
        return False
    scope.set_inputs(node, [*inputs, *node.input[2:]])
    return True


def _spread(scope: Scope, shapes: Shapes, node: NodeDef, x: str) -> str:
    shape, wanted = shapes.shape(x), shapes.shape(node.name)
    if len(shape) != len(wanted) or len(shape) < 2:
        return x
    if shape[-1] == 1 and isinstance(width := wanted[-1], int) and width > 1:
        if len(shape) == 4:
            ones = np.ones((1, 1, 1, width))
            x = add_op(scope, node, "Conv2D", x, ones, strides=[1] * 4, padding="VALID")
        elif target := reshape_target((*shape[:-1], width)):
            column = add_op(scope, node, "Reshape", x, [-1, 1])
            rows = add_op(scope, node, "MatMul", column, np.ones((1, width)))
            x = add_op(scope, node, "Reshape", rows, target)
    is_pixel = len(shape) == 4 and shape[1:3] == (1, 1) != wanted[1:3]
    is_single_gate = node.op == "Mul" and wanted[0] == 1  # which OpenCV applies correctly
    if is_pixel and is_fixed(*wanted[1:3]) and not is_single_gate:
        x = add_op(scope, node, "ResizeNearestNeighbor", x, np.array(wanted[1:3]))
    return x
