"""Keeping large kernels away from tf2onnx, which holds some fifty copies of each.

It sees an input in their place, so the merging and transposing that it would do are done here.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
import onnx_ir as ir

from graphhalf.export.gaps import Builder, Gap
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.rewrites.batch_norms import fold_batch_norms
from graphhalf.graphdef.rewrites.pruning import make_placeholder, prune
from graphhalf.graphdef.scopes import Scope, control_inputs, node_name
from graphhalf.graphdef.tensors import Constant
from graphhalf.onnx.values import remove_if_unread
from graphhalf.precision.floats import Array
from graphhalf.results import Input

_LARGE_VALUES = 2**16
_KERNEL_POSITIONS = {"GatherV2": 0} | dict.fromkeys(
    ("BatchMatMulV2", "Conv2D", "Conv2DBackpropInput", "Conv3D", "MatMul"), 1
)


def cut_out_large_kernels(graph: Graph, ends: Sequence[str]) -> Iterator[Gap]:
    scope, names = graph.main, {node_name(name) for name in ends}
    readers = (edge.node for x in _large(scope, names) for edge in scope.readers(x.node.name))
    if fold_batch_norms(graph, names, only=[node for node in readers if node.op == "Conv2D"]):
        prune(graph, ends)
    for kernel in _large(scope, names):
        node, values = kernel.node, kernel.values()
        make_placeholder(scope, Input(node.name, "float32", values.shape))
        yield Gap(node.name, (), [node.name], partial(_put_back, values))


def transpose_large_kernels(graph: ir.Graph) -> None:
    """As tf2onnx does with the kernels that it sees."""
    for node in [node for node in graph if node.op_type == "Transpose"]:
        source, result = node.inputs[0], node.outputs[0]
        tensor = source.const_value if source else None
        if tensor is not None and tensor.size >= _LARGE_VALUES and not result.is_graph_output():
            values = np.transpose(tensor.numpy(), node.attributes.get_ints("perm"))
            result.replace_all_uses_with(Builder(graph, result.name or "").constant(values))
            remove_if_unread(result)


def _put_back(values: Array, builder: Builder, taken: Sequence[ir.Value]) -> list[ir.Value]:
    return [builder.constant(values)]


def _large(scope: Scope, ends: Collection[str]) -> list[Constant]:
    return [
        constant
        for constant in scope.constants()
        if constant.dtype == "float32" and constant.stored_count >= _LARGE_VALUES
        if constant.node.name not in ends and not control_inputs(constant.node)
        if (readers := scope.readers(constant.node.name))
        if all(_KERNEL_POSITIONS.get(edge.node.op) == edge.position for edge in readers)
    ]
