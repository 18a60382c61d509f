"""Folds what scales each channel of a layer's output into its kernel, and leaves one BiasAdd.

That is a batch norm, fused or written as Mul and Add, with any bias before or after it. The
kernel must serve this layer alone, and nothing else may read the values on the way.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import add_constant, become, make_constant
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, control_inputs, data_inputs, node_name
from graphhalf.graphdef.opencv.scale_sites import end_of_layer
from graphhalf.graphdef.shapes.folding import ConstantEvaluator
from graphhalf.precision.floats import Array

_LAYERS = ("Conv2D", "Conv2DBackpropInput", "DepthwiseConv2dNative", "MatMul")
_USUAL_EPSILON = 1e-4


class _Affine(NamedTuple):
    factors: Array | float
    offsets: Array | float


def fold_batch_norms(
    graph: Graph,
    io_names: Collection[str],
    is_kept: Callable[[str], bool] = lambda name: False,
    only: Sequence[NodeDef] | None = None,
) -> bool:
    """Folds batch norms into the layers before them, or into the layers in `only`.

    `is_kept` selects the Consts that must not change. An Identity node prevents a fold, so bypass
    those first.
    """
    scope, evaluator = graph.main, ConstantEvaluator(graph.main)

    def value(reference: str) -> Array | None:
        if not evaluator.is_constant(reference):
            return None
        sources = scope.ancestors([node_name(reference)], data_only=True)
        is_free = not any(is_kept(name) or control_inputs(scope.nodes[name]) for name in sources)
        return evaluator.value(reference) if is_free else None

    layers = scope.with_op(*_LAYERS) if only is None else only
    return any([_fold(scope, layer, io_names, is_kept, value) for layer in layers])  # noqa: C419


def _fold(
    scope: Scope,
    layer: NodeDef,
    io_names: Collection[str],
    is_kept: Callable[[str], bool],
    value: Callable[[str], Array | None],
) -> bool:
    kernel = scope.constant(scope.producer(layer, 1))
    if not kernel or kernel.dtype != "float32" or kernel.is_compact or layer.name in io_names:
        return False
    name, rank = kernel.node.name, 2 if layer.op == "MatMul" else 4
    if (
        not scope.only_reader(name)
        or name in io_names
        or is_kept(name)
        or len(kernel.shape) != rank
    ):
        return False
    layout, is_first = ops.kernel_layout(layer, 1, kernel.shape), ops.is_channels_first(layer)
    shape = (1, layout.channels, 1, 1) if is_first else (*[1] * (rank - 1), layout.channels)

    start = last = end_of_layer(scope, layer)
    factors, offsets = np.ones(layout.channels), np.zeros(layout.channels)
    while last.name not in io_names and (edge := scope.only_reader(last.name)) and not edge.port:
        step = _affine(scope, edge.node, edge.position, shape, value)
        if step is None or edge.node.name in io_names or control_inputs(edge.node):
            break
        factors, offsets = factors * step.factors, offsets * step.factors + step.offsets
        last = edge.node
    if (factors == 1).all():
        return False
    with np.errstate(all="ignore"):
        values = (kernel.values() * factors.reshape(layout.channel_shape)).astype(np.float32)
        offsets = offsets.astype(np.float32)
    if not (np.isfinite(values).all() and np.isfinite(offsets).all()):
        return False
    make_constant(scope, kernel.node, values)
    bias = add_constant(scope, f"{last.name}/bias", offsets, kernel.node)
    become(
        scope, last, "BiasAdd", start.name, bias.name, data_format="NCHW" if is_first else "NHWC"
    )
    return True


def _affine(
    scope: Scope,
    node: NodeDef,
    position: int,
    shape: tuple[int, ...],
    value: Callable[[str], Array | None],
) -> _Affine | None:
    """Returns the factor and the offset that a node applies to each channel, if it does only that.

    `shape` is the shape in which one value for each channel broadcasts against the data.
    """
    operands = [value(x) for place, x in enumerate(data_inputs(node)) if place != position]
    vectors = [each.astype(float) for each in operands if each is not None]
    if not vectors or len(vectors) < len(operands):
        return None
    if node.op == "BiasAdd" or node.op in ops.BATCH_NORMS:
        is_aligned = ops.is_channels_first(node) == (shape[-1] == 1 != max(shape))
        if position or not is_aligned or any(x.shape != (max(shape),) for x in vectors):
            return None
        if node.op == "BiasAdd":
            return _Affine(1.0, vectors[0])
        is_plain = not any(edge.port for edge in scope.readers(node.name)) and len(vectors) == 4
        if attr(node, "is_training", "b", True) or not is_plain:
            return None
        gamma, beta, mean, variance = vectors
        with np.errstate(all="ignore"):
            factors = gamma / np.sqrt(variance + attr(node, "epsilon", "f", _USUAL_EPSILON))
            return _Affine(factors, beta - mean * factors)
    if (1,) * (len(shape) - vectors[0].ndim) + vectors[0].shape != shape:
        return None
    vector = vectors[0].ravel()
    if node.op in ("Add", "AddV2", "Mul"):
        return _Affine(vector, 0.0) if node.op == "Mul" else _Affine(1.0, vector)
    if position or node.op not in ("RealDiv", "Sub") or (node.op == "RealDiv" and not vector.all()):
        return None
    return _Affine(1.0, -vector) if node.op == "Sub" else _Affine(1 / vector, 0.0)
