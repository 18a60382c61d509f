"""Stores a MatMul's kernel transposed in place of `transpose_b`, which OpenCV misreads."""

from graphhalf.graphdef.ir.editing import (
    make_constant,
)
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes


@each_node(["MatMul"])
def store_kernels_transposed(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Transposes a MatMul's constant kernel, and clears `transpose_b`."""
    stored = scope.constant(scope.producer(node, 1))
    if not attr(node, "transpose_b", "b") or stored is None:
        return False
    kernel = stored.node if scope.only_reader(stored.node.name) else None
    kernel = kernel or scope.add(f"{stored.node.name}/transposed", "Const", [])
    make_constant(scope, kernel, stored.values().T)
    shapes.forget(kernel.name)
    scope.set_inputs(node, [node.input[0], kernel.name, *node.input[2:]])
    node.attr["transpose_b"].b = False
    return True
