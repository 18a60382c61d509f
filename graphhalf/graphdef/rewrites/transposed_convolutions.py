"""Computes a transposed convolution's output shape as Keras 2 does, which OpenCV recognizes."""

import numpy as np

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import (
    add_op,
    size_op,
    size_slice,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs, int_list
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import Size


@each_node(["Conv2DBackpropInput"])
def compute_shape_as_keras_2(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Rewrites the computed output shape of a Conv2DBackpropInput in the pattern of Keras 2."""
    target, kernel, x = data_inputs(node)
    if not has_usual_open_size(shapes, node) or target.startswith(f"{node.name}/Pack"):
        return False
    is_same, strides = attr(node, "padding", "s") == b"SAME", int_list(node, "strides")
    margins = _margins(shapes, node)
    whole = add_op(scope, node, "Shape", x)
    sizes = [size_slice(scope, node, whole, axis, None) for axis in range(3)]
    for axis in (1, 2):
        sizes[axis] = size_op(scope, node, "Mul", sizes[axis], strides[axis])
        if not is_same:
            sizes[axis] = size_op(scope, node, "Add", sizes[axis], np.array(margins[axis - 1]))
    packed = size_op(scope, node, "Pack", *sizes, np.array(shapes.shape(kernel)[2]), N=4, axis=0)
    scope.set_inputs(node, [packed, *node.input[1:]])
    return True


def has_usual_open_size(shapes: Shapes, node: NodeDef) -> bool:
    """Returns whether the computed output size follows from the input's, as it does in Keras."""
    target, kernel, x = data_inputs(node)
    if shapes.is_constant(target) or ops.is_channels_first(node):
        return False
    before, after, strides = shapes.shape(x), shapes.shape(node.name), int_list(node, "strides")
    for axis, margin in enumerate(_margins(shapes, node), 1):
        # Open sizes are equal only if they are computed alike, and Keras 2 and 3 differ in that.
        size, stride = before[axis], strides[axis]
        if after[axis] not in (size * stride + margin, (size - 1) * stride + (stride + margin)):
            return False
    return after[3] == shapes.shape(kernel)[2]


def _margins(shapes: Shapes, node: NodeDef) -> list[Size]:
    """Returns by how much the output is longer than the input times the stride."""
    if attr(node, "padding", "s") == b"SAME":
        return [0, 0]
    window, strides = shapes.shape(node.input[1]), int_list(node, "strides")
    return [window[axis - 1] - strides[axis] for axis in (1, 2)]
