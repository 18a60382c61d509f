"""Keeping large kernels away from tf2onnx, which holds some fifty copies of each.

It sees an input in their place. That suits a kernel that it would at most transpose.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np
import onnx_ir as ir

from graphhalf.export.gaps import Builder, Gap
from graphhalf.graphdef import ops
from graphhalf.graphdef.rewrites.pruning import make_placeholder
from graphhalf.graphdef.schema import NodeDef
from graphhalf.graphdef.scopes import Edge, Scope, control_inputs
from graphhalf.onnx.values import remove_if_unread
from graphhalf.precision.floats import Array
from graphhalf.results import Input

_LARGE_VALUES = 2**18
_KERNEL_POSITIONS = {"BatchMatMulV2": 1, "Conv2D": 1, "GatherV2": 0, "MatMul": 1}
_PASSING_ON = ops.ADDITIONS | {"BatchToSpaceND", "Identity"}


def cut_out_large_kernels(scope: Scope, ends: Collection[str]) -> Iterator[Gap]:
    for constant in list(scope.constants()):
        node, readers = constant.node, scope.readers(constant.node.name)
        is_large = constant.dtype == "float32" and constant.stored_count >= _LARGE_VALUES
        is_plain = readers and node.name not in ends and not control_inputs(node)
        if is_large and is_plain and all(_is_only_moved(scope, edge) for edge in readers):
            values = constant.values()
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


def _is_only_moved(scope: Scope, edge: Edge) -> bool:
    is_kernel = _KERNEL_POSITIONS.get(edge.node.op) == edge.position
    return is_kernel and not (edge.node.op == "Conv2D" and _is_scaled(scope, edge.node))


def _is_scaled(scope: Scope, node: NodeDef) -> bool:
    """Then tf2onnx merges the factors into the kernel."""
    for _ in _PASSING_ON:
        if (edge := scope.only_reader(node.name)) is None:
            return False
        if (node := edge.node).op not in _PASSING_ON:
            return node.op in (*ops.BATCH_NORMS, "Mul", "RealDiv")
    return True
