"""Makes a constant operand a scalar or a vector along the channels of an image or a matrix.

OpenCV applies no other correctly, so any other tensor is viewed as a matrix for that one op.
"""

import math

import numpy as np

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import (
    Operand,
    add_op,
    become,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import is_fixed, reshape_target


@each_node(["Add", "AddV2", "BiasAdd", "Mul", "RealDiv", "Sub"])
def reshape_constant_operands(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Flattens the constant operand of an elementwise op, and reshapes the data to suit it."""
    x, constant = sorted(node.input[:2], key=shapes.is_constant)
    shape, own = shapes.shape(node.name), shapes.shape(constant)
    is_commuted = x != node.input[0] and node.op in ("RealDiv", "Sub")
    if not shapes.is_constant(constant) or is_commuted or ops.is_channels_first(node):
        return False
    if shapes.of(x) != shape or math.prod(own) == 1:
        return False
    first = next(axis for axis in range(-len(own), 0) if own[axis] != 1)
    is_in_place = first == -1 and len(shape) in (2, 4)
    if is_in_place and len(own) == 1:
        return False
    if not is_in_place and not (reshape_target(shape) and is_fixed(*shape[first:])):
        return False
    vector: Operand = constant
    if len(own) > 1:
        if (values := shapes.constant(constant)) is None or -first == len(shape):
            return False
        sizes = np.array(shape[first:])
        vector = np.broadcast_to(values.reshape(values.shape[first:]), tuple(sizes)).reshape(-1)
    op = "AddV2" if node.op == "BiasAdd" else node.op
    if is_in_place:
        become(scope, node, op, x, vector)
    else:
        rows = add_op(scope, node, "Reshape", x, np.array([-1, math.prod(shape[first:])]))
        result = add_op(scope, node, op, rows, vector)
        become(scope, node, "Reshape", result, np.array(reshape_target(shape)))
    return True
