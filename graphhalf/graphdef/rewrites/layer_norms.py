"""Decomposes a layer normalization that Keras 2 writes as a batch norm in training mode."""

import math

import numpy as np

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import (
    add_op,
    become,
)
from graphhalf.graphdef.ir.matching import match
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, node_name
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes

_RESHAPED = ("Reshape flat", "x", "target")


@each_node(["Reshape"])
def decompose_layer_norms(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Replaces such a batch norm and its Reshapes with Mean, Sub, Sqrt and RealDiv."""
    found = match(
        scope, node, ("Reshape", ("FusedBatchNormV3 norm", _RESHAPED, "a", "b", "#", "#"), "c")
    )
    if not found or (shape := shapes.of(found["x"])) != shapes.of(node.name) or not shape:
        return False
    norm, flat = scope.nodes[found["norm"]], shapes.of(found["flat"]) or ()
    if not (attr(norm, "is_training", "b", True) and ops.is_channels_first(norm)):
        return False
    is_plain = _is_all(scope, shapes, found["a"], 1) and _is_all(scope, shapes, found["b"], 0)
    starts = [n for n in range(1, len(shape)) if flat[::2] == (1, math.prod(shape[n:]))]
    if not is_plain or not starts or flat[3] != 1:
        return False

    def mean(source: str) -> str:
        return add_op(scope, node, "Mean", source, range(starts[-1], len(shape)), keep_dims=True)

    centred = add_op(scope, node, "Sub", found["x"], mean(found["x"]))
    variance = mean(add_op(scope, node, "Mul", centred, centred))
    padded = add_op(scope, node, "AddV2", variance, attr(norm, "epsilon", "f", 1e-4))
    become(scope, node, "RealDiv", centred, add_op(scope, node, "Sqrt", padded))
    return True


def _is_all(scope: Scope, shapes: Shapes, reference: str, wanted: float) -> bool:
    filled = match(scope, scope.nodes[node_name(reference)], ("Fill", "size", "value"))
    values = shapes.constant(filled["value"] if filled else reference)
    return values is not None and bool(np.all(values == wanted))
