"""Names the axis of a Softmax, which releases of OpenCV guess differently.

TensorFlow has no such attribute. Release 2.22 ignores it, but older ones may refuse it.
"""

from graphhalf.graphdef.ir.editing import (
    set_attr,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes


@each_node(["Softmax"])
def name_softmax_axes(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Sets the `axis` attribute of a Softmax on a sequence or an image."""
    axis = {3: 2, 4: 1}.get(len(shapes.shape(node.name)))  # an image is held channels first
    if axis is None or "axis" in node.attr:
        return False
    set_attr(node, "axis", axis)
    return True
