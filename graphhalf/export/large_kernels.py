"""Keeping large kernels away from tf2onnx, which holds some fifty copies of each.

It sees an input in their place, so the merging and transposing that it would do are done here.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
import onnx_ir as ir

from graphhalf.export.deferred_layers import DeferredLayer
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import Scope, control_inputs, node_name
from graphhalf.graphdef.ir.tensors import Constant
from graphhalf.graphdef.rewrites.batch_norms import fold_batch_norms
from graphhalf.graphdef.rewrites.pruning import make_placeholder, prune
from graphhalf.onnx.building import Builder
from graphhalf.onnx.values import remove_if_unread
from graphhalf.precision.floats import Array
from graphhalf.results import Input

_LARGE_VALUES = 2**16
_KERNEL_POSITIONS = {"GatherV2": 0} | dict.fromkeys(
    ("BatchMatMulV2", "Conv2D", "Conv2DBackpropInput", "Conv3D", "MatMul"), 1
)


def defer_large_kernels(graph: Graph, io_names: Sequence[str]) -> Iterator[DeferredLayer]:
    """Replaces each large kernel with an input, and yields the layer that puts it back."""
    scope, names = graph.main, {node_name(name) for name in io_names}
    readers = (edge.node for x in _large(scope, names) for edge in scope.readers(x.node.name))
    if fold_batch_norms(graph, names, only=[node for node in readers if node.op == "Conv2D"]):
        prune(graph, io_names)
    for kernel in _large(scope, names):
        node, values = kernel.node, kernel.values()
        make_placeholder(scope, Input(node.name, "float32", values.shape))
        yield DeferredLayer(node.name, (), [node.name], partial(_put_back, values))


def transpose_large_kernels(graph: ir.Graph) -> None:
    """Folds each Transpose of a large kernel, as tf2onnx does for the kernels that it sees."""
    for node in [node for node in graph if node.op_type == "Transpose"]:
        source, result = node.inputs[0], node.outputs[0]
        tensor = source.const_value if source else None
        if tensor is not None and tensor.size >= _LARGE_VALUES and not result.is_graph_output():
            values = np.transpose(tensor.numpy(), node.attributes.get_ints("perm"))
            result.replace_all_uses_with(Builder(graph, result.name or "").constant(values))
            remove_if_unread(result)


def _put_back(values: Array, builder: Builder, taken: Sequence[ir.Value]) -> list[ir.Value]:
    return [builder.constant(values)]


def _large(scope: Scope, io_names: Collection[str]) -> list[Constant]:
    return [
        constant
        for constant in scope.constants()
        if constant.dtype == "float32" and constant.stored_count >= _LARGE_VALUES
        if constant.node.name not in io_names and not control_inputs(constant.node)
        if (readers := scope.readers(constant.node.name))
        if all(_KERNEL_POSITIONS.get(edge.node.op) == edge.position for edge in readers)
    ]
