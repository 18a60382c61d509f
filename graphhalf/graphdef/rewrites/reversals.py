"""Reverses an axis of known length with a GatherV2, which OpenCV has in ONNX."""

import numpy as np

from graphhalf.graphdef.ir.editing import become
from graphhalf.graphdef.ir.schema import DT_FLOAT, DT_INT32, NodeDef
from graphhalf.graphdef.ir.scopes import (
    Scope,
)
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes


@each_node(["ReverseV2"])
def gather_instead_of_reversing(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Replaces a ReverseV2 along one axis of fixed size with a GatherV2."""
    axes = shapes.sizes(node.input[1]) or []
    length = (
        shapes.shape(node.name)[axes[0]] if len(axes) == 1 and isinstance(axes[0], int) else None
    )
    if not isinstance(length, int):
        return False
    become(scope, node, "GatherV2", node.input[0], range(length)[::-1], np.array(axes[0]))
    del node.attr["T"]
    node.attr["Tparams"].type = DT_FLOAT
    node.attr["Tindices"].type = node.attr["Taxis"].type = DT_INT32
    return True
