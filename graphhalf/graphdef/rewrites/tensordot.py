"""Multiplies a tensor by a kernel as it is, where Tensordot reshapes it to a matrix and back."""

from graphhalf.graphdef.ir.editing import (
    become,
)
from graphhalf.graphdef.ir.matching import match
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, has_flag
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes

_TENSORDOT = ("Reshape", ("MatMul product", ("Reshape", "x", "flat"), "#kernel"), "target")


@each_node(["Reshape"])
def multiply_without_reshaping(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Replaces a MatMul between two Reshapes with one BatchMatMulV2."""
    if not (found := match(scope, node, _TENSORDOT)):
        return False
    product, before = scope.nodes[found["product"]], shapes.of(found["x"]) or ()
    inputs, outputs = shapes.shape(found["kernel"])
    if has_flag(product, "transpose_a", "transpose_b") or len(before) < 3:
        return False
    if before[-1] != inputs or (*before[:-1], outputs) != shapes.of(node.name):
        return False
    become(scope, node, "BatchMatMulV2", found["x"], found["kernel"])
    return True
