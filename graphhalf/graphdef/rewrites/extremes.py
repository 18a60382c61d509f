"""Writes Maximum and Minimum as a LeakyRelu, a ClipByValue, or with a Relu of the difference."""

import numpy as np

from graphhalf.graphdef.editing import (
    add_op,
    become,
)
from graphhalf.graphdef.matching import match
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.schema import NodeDef
from graphhalf.graphdef.scopes import Scope, data_inputs
from graphhalf.graphdef.shapes import Shapes

_LARGEST = float(np.finfo(np.float32).max)


@each_node(["Maximum", "Minimum"])
def spell_extremes(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    first, second = sorted(data_inputs(node), key=shapes.is_constant)
    is_maximum, bound = node.op == "Maximum", shapes.scalar(second)
    if is_maximum and (leak := _leak(scope, shapes, node)):
        become(scope, node, "LeakyRelu", leak[0], alpha=leak[1])
    elif bound is not None and shapes.of(first) == shapes.of(node.name):
        bounds = (bound, _LARGEST) if is_maximum else (-_LARGEST, bound)
        become(scope, node, "ClipByValue", first, *bounds)
    elif shapes.is_constant(second):
        return False
    else:
        excess = add_op(scope, node, "Relu", add_op(scope, node, "Sub", first, second))
        become(scope, node, *(("AddV2", second) if is_maximum else ("Sub", first)), excess)
    return True


def _leak(scope: Scope, shapes: Shapes, node: NodeDef) -> tuple[str, float] | None:
    for mul in (("Mul", "x", "#slope"), ("Mul", "#slope", "x")):
        found = match(scope, node, ("Maximum", mul, "x")) or match(
            scope, node, ("Maximum", "x", mul)
        )
        if found and (slope := shapes.scalar(found["slope"])) is not None and slope <= 1:
            return found["x"], slope
    return None
