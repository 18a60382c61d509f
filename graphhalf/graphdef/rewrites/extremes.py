"""Writes Maximum and Minimum as layers that OpenCV has, since its importer lacks both."""

import math

from graphhalf.graphdef.ir.editing import become
from graphhalf.graphdef.ir.matching import match
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, data_inputs
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes


@each_node(["Maximum", "Minimum"])
def replace_extremes(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Writes a leaky ReLU as a LeakyRelu, and a comparison with one constant as a ClipByValue."""
    first, second = sorted(data_inputs(node), key=shapes.is_constant)
    is_maximum, bound = node.op == "Maximum", shapes.scalar(second)
    if is_maximum and (leak := _leak(scope, shapes, node)):
        become(scope, node, "LeakyRelu", leak[0], alpha=leak[1])
    elif bound is not None and not math.isnan(bound) and shapes.of(first) == shapes.of(node.name):
        bounds = (bound, math.inf) if is_maximum else (-math.inf, bound)
        become(scope, node, "ClipByValue", first, *bounds)
    else:
        return False
    return True


@each_node(["Maximum", "Minimum"])
def compare_with_eltwise(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Writes the Maximum or Minimum of two tensors as OpenCV's own Eltwise layer.

    The importer takes an op that it does not know for the layer of that name. TensorFlow has no
    such op, so this is only for a text graph.
    """
    operands = data_inputs(node)
    if any(map(shapes.is_constant, operands)):
        return False
    become(scope, node, "Eltwise", *operands, operation="max" if node.op == "Maximum" else "min")
    return True


def _leak(scope: Scope, shapes: Shapes, node: NodeDef) -> tuple[str, float] | None:
    """Returns x and the slope, if the node is Maximum(x * slope, x) and that is a leaky ReLU."""
    for mul in (("Mul", "x", "#slope"), ("Mul", "#slope", "x")):
        found = match(scope, node, ("Maximum", mul, "x")) or match(
            scope, node, ("Maximum", "x", mul)
        )
        if not found or shapes.of(found["x"]) != shapes.of(node.name):
            continue
        # A slope of zero makes NaN of an infinite x, and an infinite slope does so of zero.
        if (slope := shapes.scalar(found["slope"])) and -math.inf < slope <= 1:
            return found["x"], slope
    return None
