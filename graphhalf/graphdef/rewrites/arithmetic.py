"""Writes powers, roots and negation with the few ops that every release of OpenCV has."""

from graphhalf.graphdef.editing import (
    add_op,
    become,
)
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.schema import NodeDef
from graphhalf.graphdef.scopes import Scope, data_inputs
from graphhalf.graphdef.shapes import Shapes


@each_node(
    [
        "Neg",
        "Pow",
        "RealDiv",
        "Reciprocal",
        "Rsqrt",
        "Square",
        "SquaredDifference",
        "StopGradient",
        "Sub",
    ]
)
def simplify_arithmetic(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    x, other = [*data_inputs(node), ""][:2]
    power = shapes.scalar(other) if node.op == "Pow" else None

    def ones_like(source: str) -> str:  # OpenCV cannot divide a constant by a tensor
        return add_op(scope, node, "ClipByValue", source, 1.0, 1.0)

    if node.op == "StopGradient":
        become(scope, node, "Identity", x)
    elif node.op == "Neg":
        become(scope, node, "Mul", x, -1.0)
    elif node.op == "Square" or power == 2:
        become(scope, node, "Mul", x, x)
    elif power == 3:
        become(scope, node, "Mul", add_op(scope, node, "Mul", x, x), x)
    elif power == 0.5:
        become(scope, node, "Sqrt", x)
    elif node.op == "SquaredDifference":
        difference = add_op(scope, node, "Sub", *sorted([x, other], key=shapes.is_constant))
        become(scope, node, "Mul", difference, difference)
    elif node.op == "Rsqrt":
        become(scope, node, "RealDiv", ones_like(x), add_op(scope, node, "Sqrt", x))
    elif node.op == "Reciprocal":
        become(scope, node, "RealDiv", ones_like(x), x)
    elif node.op == "RealDiv" and shapes.is_constant(x):
        become(scope, node, "Mul", add_op(scope, node, "RealDiv", ones_like(other), other), x)
    elif node.op == "Sub" and shapes.is_constant(x):
        become(scope, node, "AddV2", add_op(scope, node, "Mul", other, -1.0), x)
    else:
        return False
    return True
