"""Writes a Mean, Sum or Max that OpenCV has only for images as one on an image, or as a MatMul."""

import math

import numpy as np

from graphhalf.graphdef.ir.editing import (
    add_op,
    become,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.shape_rules import axes_of
from graphhalf.graphdef.shapes.sizes import is_fixed, reshape_target


@each_node(["Max", "Mean", "Sum"])
def replace_reductions(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Rewrites a reduction to run over an image's rows and columns or channels, or as a MatMul."""
    x, op, shape = node.input[0], node.op, shapes.shape(node.input[0])
    target = reshape_target(shapes.shape(node.name))
    if shapes.sizes(node.input[1]) is None or not shape:
        return False
    axes, keeps = axes_of(shapes.static(node.input[1]), len(shape)), attr(node, "keep_dims", "b")
    if len(shape) == 4 and (axes == [1, 2] or (axes == [3] and keeps)):
        if shapes.sizes(node.input[1]) == axes:
            return False
        become(scope, node, op, x, axes, keep_dims=bool(keeps))
    elif not target or not axes or 0 in axes:
        return False
    elif len(shape) == 4 and axes == [1, 2, 3]:
        planes = add_op(scope, node, op, x, [1, 2], keep_dims=True)
        become(scope, node, "Reshape", add_op(scope, node, op, planes, [3], keep_dims=True), target)
    elif axes == [len(shape) - 1] and op != "Max" and isinstance(width := shape[-1], int):
        rows = add_op(scope, node, "Reshape", x, [-1, width])
        sums = add_op(scope, node, "MatMul", rows, np.ones((width, 1)))
        if op == "Mean":
            sums = add_op(scope, node, "Mul", sums, 1 / width)
        become(scope, node, "Reshape", sums, target)
    elif axes == list(range(axes[0], axes[-1] + 1)) and is_fixed(*shape[axes[0] :]):
        sizes = [math.prod(shape[axes[0] : axes[-1] + 1]), 1, math.prod(shape[axes[-1] + 1 :])]
        image = add_op(scope, node, "Reshape", x, np.array([-1, *sizes]))
        become(scope, node, "Reshape", add_op(scope, node, op, image, [1, 2]), target)
    else:
        return False
    return True
