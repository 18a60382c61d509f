"""Keeps a scale or a batch norm out of the transposed convolution before it.

OpenCV folds the two together anew for each size of input, and so scales the bias once more.
"""

import math

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import add_op
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, data_inputs
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import is_fixed


@each_node(["Mul", "RealDiv", *sorted(ops.BATCH_NORMS)])
def separate_transposed_scales(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Puts a ClipByValue without limits between the two, since OpenCV drops an Identity."""
    x, *others = sorted(data_inputs(node), key=shapes.is_constant)
    if not all(map(shapes.is_constant, others)) or is_fixed(*shapes.shape(x)):
        return False
    layer = scope.origin(node, list(node.input).index(x))
    if layer and layer.op == "BiasAdd":
        layer = scope.origin(layer, 0)
    if layer is None or layer.op != "Conv2DBackpropInput":
        return False
    passed = add_op(scope, node, "ClipByValue", x, -math.inf, math.inf)
    scope.set_inputs(node, [passed if each == x else each for each in node.input])
    return True
