"""The weights of a converted model, under the names and ops that they had in TensorFlow."""

import hashlib
import re
from collections import defaultdict
from typing import Any

import numpy as np

from graphhalf.core.weight import Tap, Weight
from graphhalf.export.canonical import all_nodes, attribute, free_name, rename_values, value_names
from graphhalf.graphdef import ops
from graphhalf.graphdef.scopes import Scope
from graphhalf.graphdef.weights import Found, find_weights
from graphhalf.precision.floats import Floats
from graphhalf.precision.guard import in_chunks
from graphhalf.precision.layout import KernelLayout
from graphhalf.support.optional import require

# For each weighted op: the inputs that take a kernel, and what TensorFlow calls the op.
_WEIGHTED = {
    "Conv": ((1,), "Conv2D"),
    "ConvTranspose": ((1,), "Conv2DBackpropInput"),
    "Einsum": ((0, 1), "Einsum"),
    "Gather": ((0,), "GatherV2"),
    "Gemm": ((0, 1), "MatMul"),
    "MatMul": ((0, 1), "MatMul"),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), ((1, 2), "MatMul")),
}
_MERGED_INTO_LAYERS = ops.ADDITIONS | ops.BATCH_NORMS | {"BatchToSpaceND", "Identity", "Mul"}
_NODE_BYTES = 80

_Use = tuple[Any, int]


def name_weights(graph: Any, scopes: dict[str, Scope]) -> list[Weight]:
    """Renames the graph's initializers too, so that `--keep` takes the same names as for a .pb."""
    onnx = require("onnx")
    values = {
        tensor.name: onnx.numpy_helper.to_array(tensor)
        for tensor in graph.initializer
        if tensor.data_type == onnx.TensorProto.FLOAT and np.prod(tensor.dims) > 1
    }
    tracer, uses = _Tracer(scopes), _uses(graph)
    origins = {name: tracer.origin(values[name], uses[name]) for name in values}

    taken, ends = value_names(graph), {value.name for value in graph.output}
    new_names = {
        name: free_name(origin.name, taken)
        for name, origin in origins.items()
        if origin and origin.name != name and name not in ends
    }
    rename_values(graph, new_names)
    top_level = {node.name for node in graph.node}
    return [
        _describe(new_names.get(name, name), values[name], uses[name], origins[name], top_level)
        for name in values
    ]


def _uses(graph: Any) -> defaultdict[str, list[_Use]]:
    uses = defaultdict(list)
    for node in all_nodes(graph):
        for position, name in enumerate(node.input):
            uses[name].append((node, position))
    return uses


def _is_kernel(node: Any, position: int) -> bool:
    return node.op_type in _WEIGHTED and position in _WEIGHTED[node.op_type][0]


class _Tracer:
    """tf2onnx transposes a weight, or merges a batch norm into it, and names it anew."""

    def __init__(self, scopes: dict[str, Scope]) -> None:
        self._main = scopes[""]
        self._by_values: dict[bytes, Found] = {}
        self._by_op: dict[str, Found] = {}
        for found in find_weights(scopes):
            if not found.constant.is_compact and found.role != "unused":
                self._by_values.setdefault(_signature(found.constant.values()), found)
            kernel_uses = (use for use in found.uses if use.is_kernel)
            for use in kernel_uses if found.role == "kernel" else ():
                self._by_op[use.node.name] = found

    def origin(self, values: Floats, uses: list[_Use]) -> Found | None:
        if found := self._by_values.get(_signature(values)):
            return found
        for layer in (node for node, position in uses if _is_kernel(node, position)):
            node = self._main.nodes.get(re.sub(r"_Gemm$", "", layer.name))
            while node is not None and node.op in _MERGED_INTO_LAYERS:
                node = self._main.producer(node, 0)
            found = self._by_op.get(node.name) if node is not None else None
            if found and found.constant.count == values.size:
                return found
        return None


def _signature(values: Floats) -> bytes:
    """The same for any order of the values."""
    return hashlib.sha256(np.sort(values, axis=None).tobytes()).digest()


def _describe(
    name: str, values: Floats, uses: list[_Use], origin: Found | None, top_level: set[str]
) -> Weight:
    kernels = [(node, position) for node, position in uses if _is_kernel(node, position)]
    layouts = [_layout(*use, values.shape) for use in kernels] or [KernelLayout(values.shape)]
    layout, taps = layouts[0], []
    if len({*layouts}) == 1 and all(_is_plain_layer(*use, top_level) for use in kernels):
        taps = [Tap(node.input[0], channels_first=node.op_type == "Conv") for node, _ in kernels]

    own_ops = {_WEIGHTED[n.op_type][1] if _is_kernel(n, p) else n.op_type for n, p in uses}
    half = _NODE_BYTES + 3 * len(name.encode())
    return Weight(
        name=name,
        layout=layout,
        stored_bytes=values.nbytes,
        chunks=in_chunks(values),
        role="kernel" if kernels or (origin and origin.role == "kernel") else "other",
        ops=origin.ops if origin else tuple(sorted(own_ops)),
        overhead={"float16": half, "bfloat16": half, "uint8": 3 * half + 5 * layout.channels},
        per_channel=True,
        taps=tuple(taps),
        aliases=(origin.name, *origin.aliases) if origin else (),
        barred={"bfloat16": "bfloat16 is for TensorFlow only"},
    )


def _is_plain_layer(node: Any, position: int, top_level: set[str]) -> bool:
    return (
        node.op_type in ("Conv", "Gemm", "MatMul")
        and position == 1
        and node.name in top_level
        and set(attribute(node, "dilations", [])) <= {1}
        and not attribute(node, "transA", 0)
    )


def _layout(node: Any, position: int, shape: tuple[int, ...]) -> KernelLayout:
    last, window = len(shape) - 1, tuple(range(2, len(shape)))
    if last < 1:
        return KernelLayout(shape)
    if node.op_type in ("Conv", "ConvTranspose"):
        return KernelLayout(shape, (0 if node.op_type == "Conv" else 1,), window)
    if node.op_type == "Gather":
        return KernelLayout(shape, (0,))
    is_transposed = attribute(node, "transB" if position else "transA", 0)
    by_rows = bool(is_transposed) == bool(position) or node.op_type in ("GRU", "LSTM", "RNN")
    return KernelLayout(shape, (last - 1 if by_rows else last,))
