"""Makes a ResizeNearestNeighbor of an image whose rows or columns are repeated by a Tile.

That is how Keras 3 writes UpSampling2D.
"""

import numpy as np

from graphhalf.graphdef.ir.editing import (
    Operand,
    add_op,
    become,
    size_op,
    size_slice,
)
from graphhalf.graphdef.ir.matching import match
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.shape_rules import axes_of
from graphhalf.graphdef.shapes.sizes import is_fixed

_REPEAT = ("Reshape", ("Tile", ("ExpandDims", "x", "axis"), "times"), "target")
_STEPS_TRIED = 2**14  # a factor that goes wrong does so within its first few multiples


def repeats_each_pixel(factor: int) -> bool:
    """Returns whether a ResizeNearestNeighbor by this factor repeats every pixel equally often.

    The op finds a pixel by multiplying with the inverse in float32, which can fall just short.
    """
    steps = np.arange(_STEPS_TRIED)
    found = np.floor(steps.astype(np.float32) * np.float32(1 / factor))
    return np.array_equal(found, steps // factor)


@each_node(["Reshape"])
def resize_instead_of_tile(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Replaces an ExpandDims, a Tile and a Reshape with a ResizeNearestNeighbor."""
    if (
        not (found := match(scope, node, _REPEAT))
        or len(before := shapes.of(found["x"]) or ()) != 4
    ):
        return False
    if not (shapes.is_constant(found["times"]) and shapes.sizes(found["times"])):
        return False
    (axis,), times = axes_of(shapes.static(found["axis"]), 5), shapes.static(found["times"]).value
    source, factors = found["x"], times[2:4]
    after = (before[0], before[1] * int(factors[0]), before[2] * int(factors[1]), before[3])
    if axis not in (2, 3) or times.prod() != times[axis] or after != shapes.of(node.name):
        return False
    if not repeats_each_pixel(int(times[axis])):
        return False
    rows = scope.nodes.get(source)
    if axis == 3 and rows and rows.op == "ResizeNearestNeighbor" and rows.attr.keys() == {"T"}:
        low = shapes.shape(rows.input[0])
        if isinstance(ratio := before[1] // low[1], int) and before[1:3] == (
            low[1] * ratio,
            low[2],
        ):
            source, factors = rows.input[0], np.array([ratio, factors[1]])
    size: Operand = np.array(after[1:3])
    if not is_fixed(*after[1:3]):  # as Keras 2 computes it, which OpenCV recognizes
        sizes = size_slice(scope, node, add_op(scope, node, "Shape", source), 1, 3)
        size = size_op(scope, node, "Mul", sizes, factors)
    become(scope, node, "ResizeNearestNeighbor", source, size)
    return True
