"""Resizing an image of variable size by factors, since OpenCV 4 cannot compute the sizes."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import onnx_ir as ir

from graphhalf.export.deferred_layers import DeferredLayer, add_input
from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import add_op, become
from graphhalf.graphdef.ir.schema import DT_FLOAT
from graphhalf.graphdef.ir.scopes import Scope, attr
from graphhalf.graphdef.rewrites.upsampling import repeats_each_pixel
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import is_fixed, whole_factors
from graphhalf.onnx.building import Builder
from graphhalf.precision.floats import Array


def defer_resizes(scope: Scope, shapes: Shapes) -> Iterator[DeferredLayer]:
    """Cuts out each resize by whole factors, and yields the ONNX Resize that replaces it."""
    for node in scope.with_op(*ops.RESIZES):
        before, after = shapes.of(node.input[0]), shapes.of(node.name)
        if not before or not after or is_fixed(*before[1:3]) or attr(node, "align_corners", "b"):
            continue
        factors = whole_factors(before[1:3], after[1:3])
        if factors is None or attr(node, "T", "type") != DT_FLOAT:
            continue
        is_centred = attr(node, "half_pixel_centers", "b")
        can_miss_a_pixel = node.op == "ResizeNearestNeighbor" and not is_centred
        if can_miss_a_pixel and not all(map(repeats_each_pixel, factors)):
            continue
        # With whole factors, both kinds of nearest neighbour repeat each pixel.
        settings = {"mode": "linear"}
        if node.op == "ResizeNearestNeighbor":
            settings, is_centred = {"mode": "nearest", "nearest_mode": "floor"}, False
        settings["coordinate_transformation_mode"] = "half_pixel" if is_centred else "asymmetric"
        taken = add_op(scope, node, "Transpose", node.input[0], [0, 3, 1, 2])
        given = add_input(scope, shapes, node, (after[0], after[3], *after[1:3]))
        become(scope, node, "Transpose", given, [0, 2, 3, 1])
        yield DeferredLayer(
            node.name, [taken], [given], partial(_build, np.array([1, 1, *factors], "f4"), settings)
        )


def _build(
    scales: Array, settings: dict[str, str], new: Builder, taken: Sequence[ir.Value]
) -> list[ir.Value]:
    return [new.op("Resize", taken[0], None, scales, **settings)]
