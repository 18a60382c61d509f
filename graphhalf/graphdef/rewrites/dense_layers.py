"""Writes a dense layer on an image as a 1x1 Conv2D, and one on a sequence as a plain MatMul."""

import numpy as np

from graphhalf.graphdef.ir.editing import (
    add_op,
    become,
    make_constant,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, data_inputs, has_flag
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import reshape_target

_PRODUCTS = ("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")


@each_node(_PRODUCTS)
def convolve_instead_of_multiplying(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Writes a batched product of an image and a kernel as a 1x1 Conv2D."""
    x, kernel = data_inputs(node)
    stored = scope.constant(scope.nodes.get(kernel)) if scope.only_reader(kernel) else None
    if not stored or not _is_dense(shapes, node) or len(shapes.shape(x)) != 4:
        return False
    make_constant(scope, stored.node, stored.values()[None, None])
    shapes.forget(kernel)
    become(scope, node, "Conv2D", x, kernel, strides=[1] * 4, padding="VALID")
    return True


@each_node(_PRODUCTS)
def multiply_as_matrices(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Writes a batched product with a kernel as a MatMul between two Reshapes."""
    (x, kernel), target = data_inputs(node), reshape_target(shapes.shape(node.name))
    if not target or not _is_dense(shapes, node):
        return False
    rows = add_op(scope, node, "Reshape", x, np.array([-1, shapes.shape(kernel)[0]]))
    become(scope, node, "Reshape", add_op(scope, node, "MatMul", rows, kernel), target)
    return True


def _is_dense(shapes: Shapes, node: NodeDef) -> bool:
    is_plain = not has_flag(node, "adj_x", "adj_y")
    return is_plain and shapes.is_constant(node.input[1]) and len(shapes.shape(node.input[1])) == 2
