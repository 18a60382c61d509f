"""Computes Keras's GroupNormalization on the image itself, since OpenCV has no fifth axis.

Keras splits the channels into groups with a Reshape, normalizes, and joins them again. Here the
statistics of a group are repeated for each of its channels instead.
"""

import math

import numpy as np

from graphhalf.graphdef.ir.editing import Operand, add_op, become
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import Shape, is_fixed

_ELEMENTWISE = (
    *("Add", "AddV2", "Identity", "Maximum", "Mul", "Neg", "RealDiv", "Rsqrt", "Sqrt"),
    *("Square", "SquaredDifference", "StopGradient", "Sub"),
)
_MOST_NODES = 64


@each_node(["Reshape"])
def normalize_groups_in_place(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Rebuilds what lies between the two Reshapes with ops on an image, or on one row."""
    shape, grouped = shapes.shape(node.name), shapes.shape(node.input[0])
    if len(shape) not in (3, 4) or grouped[:-2] != shape[:-1] or not is_fixed(*grouped[1:]):
        return False
    inner: dict[str, NodeDef] = {}
    if not _collect(scope, shapes, node.input[0], (shape, grouped), inner):
        return False
    if not any(each.op == "Mean" for each in inner.values()):
        return False
    groups, width = np.array(grouped[-2:]).tolist()
    images: dict[str, str] = {}

    def converted(name: str) -> Operand:
        if name in images:
            return images[name]
        values = shapes.constant(name)
        assert values is not None
        if values.size == 1:
            return values.reshape(())
        return np.broadcast_to(values.reshape(values.shape[-2:]), (groups, width)).ravel()

    for name, each in inner.items():
        if each.op == "Reshape" and len(shape) == 4:
            images[name] = each.input[0]
        elif each.op == "Reshape":
            images[name] = add_op(
                scope, each, "Reshape", each.input[0], np.array([-1, 1, *shape[1:]])
            )
        elif each.op == "Mean":
            images[name] = _group_means(scope, each, images[each.input[0]], groups, width)
        else:
            images[name] = add_op(scope, each, each.op, *map(converted, data_inputs(each)))
    become(scope, node, "Reshape", images[node.input[0]], np.array([-1, *shape[1:]]))
    return True


def _collect(
    scope: Scope, shapes: Shapes, name: str, ends: tuple[Shape, Shape], inner: dict[str, NodeDef]
) -> bool:
    """Adds the nodes that give a tensor to `inner`, sources first. False if one does not belong."""
    if name in inner:
        return True
    (plain, grouped), node, shape = ends, scope.nodes.get(name), shapes.of(name)
    if node is None or shape is None or len(inner) > _MOST_NODES:
        return False
    if shapes.is_constant(name):
        return shapes.constant(name) is not None and math.prod(shape[:-2]) == 1
    if len(shape) != len(grouped):
        return False
    if node.op == "Reshape":
        belongs = shape == grouped and shapes.of(node.input[0]) == plain
    elif node.op == "Mean":
        axes = [*range(1, len(grouped) - 2), len(grouped) - 1]
        belongs = attr(node, "keep_dims", "b") and shapes.sizes(node.input[1]) == axes
        belongs = belongs and _collect(scope, shapes, node.input[0], ends, inner)
    else:
        sources = (_collect(scope, shapes, x, ends, inner) for x in data_inputs(node))
        belongs = node.op in _ELEMENTWISE and all(sources)
    inner[name] = node
    return bool(belongs)


def _group_means(scope: Scope, beside: NodeDef, image: str, groups: int, width: int) -> str:
    """Adds one pixel that holds, for each channel, the mean of its group."""
    if width == 1:
        return add_op(scope, beside, "Mean", image, [1, 2], keep_dims=True)
    rows = add_op(
        scope, beside, "Reshape", add_op(scope, beside, "Mean", image, [1, 2]), [-1, width]
    )
    sums = add_op(scope, beside, "MatMul", rows, np.ones((width, 1)))
    means = add_op(scope, beside, "Mul", sums, 1 / width)
    repeated = add_op(scope, beside, "MatMul", means, np.ones((1, width)))
    channels = add_op(scope, beside, "Reshape", repeated, [-1, groups * width])
    return add_op(scope, beside, "Reshape", channels, [-1, 1, 1, groups * width])
