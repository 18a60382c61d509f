"""Makes a StridedSlice's bounds explicit: OpenCV's releases differ on negative and masked ones.

It becomes a Slice if it cuts only axes of fixed size. An axis of variable size may end before a
bound, where a Slice fails, so a cut along one stays a StridedSlice.
"""

import numpy as np

from graphhalf.graphdef.ir.editing import (
    become,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.shape_rules import slice_bounds
from graphhalf.graphdef.shapes.sizes import TO_THE_END, is_fixed


@each_node(["StridedSlice"])
def slice_plainly(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Replaces a StridedSlice with a Slice, or with one that has no masks or negative bounds."""
    operands, shape = [shapes.static(x) for x in data_inputs(node)], shapes.shape(node.name)
    if not all(x.is_constant for x in operands[1:]) or len(shape) != len(operands[0].shape):
        return False
    if attr(node, "shrink_axis_mask", "i") or attr(node, "new_axis_mask", "i"):
        return False
    begins, ends = [], []
    for whole, part in zip(operands[0].shape, slice_bounds(node, *operands), strict=True):
        if part.step != 1 or (not is_fixed(whole) and min(part.start or 0, part.stop or 0) < 0):
            return False
        begin, end, _ = part.indices(whole if isinstance(whole, int) else TO_THE_END)
        begins.append(begin)
        ends.append(TO_THE_END if end == whole else end)

    x, steps = node.input[0], [1] * len(shape)
    sizes = [-1 if new == old else new for new, old in zip(shape, operands[0].shape, strict=True)]
    if is_fixed(*sizes):
        become(scope, node, "Slice", x, begins, np.array(sizes))
        return True
    has_masks = any(value.i for key, value in node.attr.items() if key.endswith("_mask"))
    if not has_masks and [shapes.sizes(bound) for bound in node.input[1:3]] == [begins, ends]:
        return False
    become(scope, node, "StridedSlice", x, begins, ends, steps, end_mask=0)
    return True
