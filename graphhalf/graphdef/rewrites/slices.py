"""Writes a StridedSlice as a Slice, since releases of OpenCV differ on negative and masked ends."""

from graphhalf.graphdef.editing import (
    become,
)
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.schema import NodeDef
from graphhalf.graphdef.scopes import Scope, attr, data_inputs
from graphhalf.graphdef.shape_rules import slice_bounds
from graphhalf.graphdef.shapes import Shapes
from graphhalf.graphdef.sizes import is_fixed


@each_node(["StridedSlice"])
def slice_plainly(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    operands, shape = [shapes.static(x) for x in data_inputs(node)], shapes.shape(node.name)
    if not all(x.is_constant for x in operands[1:]) or len(shape) != len(operands[0].shape):
        return False
    if attr(node, "shrink_axis_mask", "i") or attr(node, "new_axis_mask", "i"):
        return False
    begins, sizes = [], []
    for whole, size, part in zip(
        operands[0].shape, shape, slice_bounds(node, *operands), strict=True
    ):
        if part.step != 1 or not (is_fixed(size) or part.stop is None):
            return False
        begins.append(range(whole)[part].start if isinstance(whole, int) else part.start or 0)
        sizes.append(size if isinstance(size, int) and size != whole else -1)
    become(scope, node, "Slice", node.input[0], begins, sizes)
    return True
