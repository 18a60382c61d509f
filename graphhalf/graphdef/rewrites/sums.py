"""Keeps OpenCV from taking an addition for the bias of the layer before it.

It does so with any Add after a MatMul or a scale, and fails unless that adds a vector. It leaves
AddN and Sub alone.
"""

from graphhalf.graphdef.ir.editing import (
    add_op,
    become,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, data_inputs
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import Shape, is_fixed


@each_node(["Add", "AddV2"])
def sum_with_add_n(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Writes an addition after a MatMul or a scale as an AddN or a Sub."""
    x, other = sorted(data_inputs(node), key=shapes.is_constant)
    sources = (scope.origin(node, position) for position in (0, 1))
    if not any(source and _takes_a_bias(shapes, source) for source in sources):
        return False
    if (value := shapes.scalar(other)) is not None and shapes.of(x) == shapes.of(node.name):
        become(scope, node, "Sub", x, -value)
    elif not shapes.is_constant(other) and shapes.of(x) == shapes.of(other):
        become(scope, node, "AddN", x, other, N=2)
    elif not shapes.is_constant(other) and _may_be_equal(shapes.shape(x), shapes.shape(other)):
        # AddN does not broadcast, and one of two open sizes may turn out to be 1.
        become(scope, node, "Sub", x, add_op(scope, node, "Mul", other, -1.0))
    else:
        return False
    return True


def _may_be_equal(first: Shape, second: Shape) -> bool:
    pairs = zip(first, second, strict=True)
    return len(first) == len(second) and all(a == b or not is_fixed(a, b) for a, b in pairs)


def _takes_a_bias(shapes: Shapes, node: NodeDef) -> bool:
    if node.op in ("Mul", "RealDiv"):
        return any(shapes.is_constant(x) and shapes.scalar(x) is None for x in data_inputs(node))
    return node.op == "MatMul"
