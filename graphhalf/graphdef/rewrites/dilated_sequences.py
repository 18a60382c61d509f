"""Writes a dilated Conv1D as a dilated Conv2D on an image of one row.

TensorFlow moves the sequence into the batch around it, which OpenCV reads only for images.
"""

import numpy as np

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import add_op, become
from graphhalf.graphdef.ir.matching import match
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, int_list
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import is_fixed

_BLOCKS = ("ExpandDims row", ("SpaceToBatchND", "x", "rate", "pads"), "axis")
_PATTERN = ("BatchToSpaceND", ("Squeeze", ("Conv2D layer", _BLOCKS, "kernel")), "again", "crops")


@each_node(["BatchToSpaceND"])
def dilate_sequences_as_images(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Replaces the pattern with a Pad and a Conv2D that has `dilations`, between two Reshapes."""
    if not (found := match(scope, node, _PATTERN)) or len(shapes.shape(node.name)) != 3:
        return False
    layer, shape, row = scope.nodes[found["layer"]], shapes.of(found["x"]), shapes.of(found["row"])
    rate, again, pads, crops = (
        shapes.constant(found[x]) for x in ("rate", "again", "pads", "crops")
    )
    if (
        not shape
        or not row
        or row[1] != 1
        or not is_fixed(*shape[1:], *shapes.shape(node.name)[1:])
    ):
        return False
    if rate is None or pads is None or crops is None or again is None or rate.size != 1:
        return False
    settings = {*int_list(layer, "strides"), *int_list(layer, "dilations")}
    if settings != {1} or attr(layer, "padding", "s") != b"VALID" or ops.is_channels_first(layer):
        return False
    before, after = (pads - crops).ravel().tolist()
    if min(before, after) < 0 or not np.array_equal(rate, again):
        return False
    x = found["x"]
    if before or after:
        x = add_op(scope, node, "Pad", x, np.array([[0, 0], [before, after], [0, 0]]))
    image = add_op(
        scope, node, "Reshape", x, np.array([-1, 1, shape[1] + before + after, shape[2]])
    )
    window = {"strides": [1] * 4, "dilations": [1, 1, rate.item(), 1]}
    result = add_op(scope, node, "Conv2D", image, found["kernel"], padding="VALID", **window)
    become(scope, node, "Reshape", result, np.array([-1, *shapes.shape(node.name)[1:]]))
    return True
