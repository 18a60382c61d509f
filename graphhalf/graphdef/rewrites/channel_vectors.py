"""Makes a 1x1x1xC operand a vector, and its addition after a layer a BiasAdd.

Keras 3 writes a bias or a scale the first way. OpenCV and the 8-bit scales expect the second.
"""

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import make_constant
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.shapes.reshapes import ShapeOf

_LAYERS_WITH_BIAS = ops.CONVOLUTIONS | ops.TRANSPOSED_CONVOLUTIONS | {"MatMul"}


def flatten_channel_vectors(graph: Graph, shape_of: ShapeOf) -> bool:
    """Flattens per-channel constants to vectors, and turns their additions into BiasAdds."""
    scope, is_changed = graph.main, False
    for node in (n for n in scope.node_list if n.op in ("Add", "AddV2", "Mul", "RealDiv", "Sub")):
        constant, shape = scope.constant(scope.producer(node, 1)), shape_of(node.input[0])
        if not constant or constant.dtype != "float32" or not constant.shape or not shape:
            continue
        if (
            len(constant.shape) > len(shape)
            or not constant.count == constant.shape[-1] == shape[-1]
        ):
            continue
        if len(constant.shape) > 1:
            if not scope.only_reader(constant.node.name):
                continue
            make_constant(scope, constant.node, constant.values().reshape(-1))
            is_changed = True
        layer = scope.producer(node, 0) if node.op in ops.ADDITIONS else None
        if layer and layer.op in _LAYERS_WITH_BIAS and not ops.is_channels_first(layer):
            node.op, is_changed = "BiasAdd", True
    return is_changed
