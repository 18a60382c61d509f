"""Writes powers, roots and negation with the few ops that every release of OpenCV has."""

from graphhalf.graphdef.ir.editing import (
    add_op,
    become,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, data_inputs
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes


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
    """Writes a square, a cube, a reciprocal or a negation with Mul, RealDiv, AddV2 and Sqrt."""
    x, other = [*data_inputs(node), ""][:2]
    power = _exponent(shapes, node) if node.op == "Pow" else None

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
    elif node.op == "SquaredDifference":
        difference = add_op(scope, node, "Sub", *sorted([x, other], key=shapes.is_constant))
        become(scope, node, "Mul", difference, difference)
    elif node.op == "Rsqrt":
        become(scope, node, "RealDiv", ones_like(x), add_op(scope, node, "Sqrt", x))
    elif node.op == "Reciprocal":
        become(scope, node, "RealDiv", ones_like(x), x)
    elif node.op == "RealDiv" and shapes.is_constant(x):
        # The reciprocal of a huge divisor would underflow, so the division comes last.
        become(scope, node, "RealDiv", add_op(scope, node, "Mul", ones_like(other), x), other)
    elif node.op == "Sub" and shapes.is_constant(x):
        become(scope, node, "AddV2", add_op(scope, node, "Mul", other, -1.0), x)
    else:
        return False
    return True


@each_node(["Pow"])
def take_square_roots(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Writes a power of one half as a Sqrt, for a text graph.

    The two differ at -inf, so the graph that TensorFlow runs keeps its Pow. TensorFlow's optimizer
    makes this same change when it runs that graph.
    """
    if _exponent(shapes, node) != 0.5:
        return False
    become(scope, node, "Sqrt", node.input[0])
    return True


def _exponent(shapes: Shapes, power: NodeDef) -> float | None:
    """Returns the exponent of a Pow, if it is one constant that adds no axes to the base."""
    keeps_shape = shapes.of(power.input[0]) == shapes.of(power.name)
    return shapes.scalar(power.input[1]) if keeps_shape else None
