"""Gives a Reshape a constant target, where no more than one of its sizes is variable.

ExpandDims and Squeeze become such Reshapes, a Reshape of a Reshape skips the first, and one that
changes nothing is dropped, as is such a Transpose.
"""

from graphhalf.graphdef.ir.editing import (
    become,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import reshape_target


@each_node(["ExpandDims", "Reshape", "Squeeze", "Transpose"])
def fix_reshape_targets(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Replaces the node with a Reshape to a constant target, or with an Identity."""
    source, shape = node.input[0], shapes.shape(node.name)
    if node.op == "Transpose" and shapes.sizes(node.input[1]) != list(range(len(shape))):
        return False
    while (earlier := scope.nodes.get(source)) and earlier.op == "Reshape" and earlier != node:
        source = earlier.input[0]
    is_plain = (
        node.op == "Reshape" and shapes.is_constant(node.input[1]) and source == node.input[0]
    )
    if shapes.of(source) == shape:
        become(scope, node, "Identity", source)
    elif not is_plain and (target := reshape_target(shape)):
        become(scope, node, "Reshape", source, target)
    else:
        return False
    return True
