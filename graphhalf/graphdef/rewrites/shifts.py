"""Adds a vector as the bias of a layer, or of a scale by ones.

On its own, OpenCV adds it correctly to a single row or image only.
"""

import numpy as np

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import Operand, add_op, become
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.rewrites.grouped_biases import is_grouped
from graphhalf.graphdef.shapes.shape_inference import Shapes

_LAYERS = ("Conv2D", "Conv2DBackpropInput", "DepthwiseConv2dNative", "MatMul")


@each_node(["Add", "AddV2", "BiasAdd", "Sub"])
def add_vectors_as_biases(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Rewrites the addition or subtraction of a vector so that OpenCV merges it as a bias."""
    x, vector = sorted(node.input[:2], key=shapes.is_constant)
    shape, source = shapes.shape(node.name), scope.origin(node, list(node.input).index(x))
    if not shapes.is_constant(vector) or shapes.of(vector) != shape[-1:] or shape[-1:] == (1,):
        return False
    if (
        ops.is_channels_first(node)
        or len(shape) not in (2, 4)
        or shapes.of(x) != shape
        or not source
    ):
        return False
    bias: Operand | None = vector
    if node.op == "Sub":
        values = shapes.constant(vector) if x == node.input[0] else None
        bias = None if values is None else -values
    if bias is None:
        return False
    is_own = source.name == x and scope.only_reader(x) is not None
    is_scale = source.op == "Mul" and any(
        shapes.is_constant(each) and shapes.of(each) == shape[-1:] for each in source.input[:2]
    )
    op = "BiasAdd" if is_own and source.op in _LAYERS and not is_grouped(shapes, source) else "Add"
    if op == "Add" and not (is_own and is_scale):
        x = add_op(scope, node, "Mul", x, np.ones(np.array(shape[-1:])))
    elif (node.op, node.input[0]) == (op, x):
        return False
    become(scope, node, op, x, bias)
    return True
