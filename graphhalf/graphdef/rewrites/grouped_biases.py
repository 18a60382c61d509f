"""Adds a grouped convolution's bias with AddV2.

Without oneDNN, TensorFlow fuses a BiasAdd into the Conv2D before it, and then fails on the groups.
"""

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import become
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes


@each_node(["BiasAdd"])
def add_after_grouped_convolutions(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Turns a BiasAdd after a grouped convolution into an AddV2."""
    source = scope.origin(node, 0)
    if source is None or not is_grouped(shapes, source) or ops.is_channels_first(node):
        return False
    become(scope, node, "AddV2", *node.input[:2])
    return True


def is_grouped(shapes: Shapes, node: NodeDef) -> bool:
    """Returns whether the node is a Conv2D with more than one group."""
    if node.op != "Conv2D" or shapes.of(node.name) is None:
        return False
    channels = shapes.shape(node.input[0])[1 if ops.is_channels_first(node) else 3]
    return isinstance(channels, int) and channels != shapes.shape(node.input[1])[2]
