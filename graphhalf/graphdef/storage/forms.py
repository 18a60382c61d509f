"""Storing one Const in fewer bits, while all that read it still get float32."""

from collections.abc import Callable, Iterator

import numpy as np

from graphhalf.graphdef.editing import add_constant
from graphhalf.graphdef.schema import DT_FLOAT, DT_QUINT8, NodeDef, data_type_of
from graphhalf.graphdef.scopes import Scope, control_inputs, remove_attrs
from graphhalf.graphdef.tensors import Constant, store
from graphhalf.graphdef.wire import Payload
from graphhalf.precision.floats import Array, Bits, HalfType, narrow
from graphhalf.precision.grid import Grid
from graphhalf.precision.guard import Chunks

# Ample for a small node's op, type attributes, name suffixes and field headers.
_BARE_NODE_BYTES = 96
_CAST_ATTRS_BYTES = 16


def store_as_half(
    scope: Scope, constant: Constant, chunks: Chunks, dtype: HalfType, *, keep_name: bool = False
) -> None:
    """Const -> Identity becomes Const -> Cast under the same names. Otherwise a Cast is added.

    The Const keeps its name, which is how a text graph finds it. But one that nothing reads may
    be an output, so there the Cast takes the name, unless `keep_name` is set.
    """
    node, name = constant.node, constant.node.name

    def encoded() -> Iterator[Bits]:
        return (narrow(chunk, dtype).astype("<u2", copy=False) for chunk in chunks())

    store(scope.graph, node, dtype, Payload(2 * constant.count, encoded))
    if (cast := _only_identity(scope, name)) is not None:
        cast.op = "Cast"
        remove_attrs(cast, "T", "_class")
        if scope.function is not None:
            scope.redirect(cast.name, cast)  # a Cast calls its output by another name
    elif keep_name or scope.is_read(name):
        cast = scope.add(f"{name}/cast", "Cast", [scope.reference(node)], node.device)
        scope.redirect(name, cast)
    else:
        cast = scope.take_over(node, f"{name}/{dtype}", "Cast")
    cast.attr["SrcT"].type = data_type_of(dtype)
    cast.attr["DstT"].type = DT_FLOAT


def store_as_uint8(scope: Scope, node: NodeDef, grid: Grid, levels: Callable[[], Array]) -> NodeDef:
    """The Dequantize, which is returned, takes the Const's name: a text graph finds it by that.

    Its range is a whole number of steps from zero, so no runtime has to round it. Any scales of
    the grid are left out, for the caller to put back.
    """
    name, count = node.name, Constant(scope.graph, node).count

    def encoded() -> Iterator[Array]:
        yield (levels() - grid.lowest).astype(np.uint8).reshape(-1)

    store(scope.graph, node, "quint8", Payload(count, encoded))
    ends = [
        add_constant(scope, f"{name}/{end}", np.asarray(grid.step * np.float32(level)), node)
        for end, level in (("min", grid.lowest), ("max", grid.highest))
    ]
    dequantize = scope.take_over(node, f"{name}/uint8", "Dequantize", *map(scope.reference, ends))
    dequantize.attr["T"].type = DT_QUINT8
    dequantize.attr["mode"].s = b"MIN_FIRST"
    return dequantize


def half_overhead(scope: Scope, node: NodeDef) -> int:
    if _only_identity(scope, node.name) is not None:
        return _CAST_ATTRS_BYTES
    references = len(scope.readers(node.name)) + len(scope.returned_as(node.name))
    return node_bytes(node, names=2) + references * len("/cast_1")


def uint8_overhead(node: NodeDef) -> int:
    return 2 * node_bytes(node, names=1) + node_bytes(node, names=4)


def node_bytes(beside: NodeDef, names: int) -> int:
    """An upper bound for a new node that mentions so many names made from that of `beside`."""
    controls = sum(len(name.encode()) + 3 for name in control_inputs(beside))
    name_bytes = len(beside.name.encode()) + len("/uint8:output:0")
    return _BARE_NODE_BYTES + names * name_bytes + controls + len(beside.device)


def _only_identity(scope: Scope, name: str) -> NodeDef | None:
    edge = scope.only_reader(name)
    return edge.node if edge and edge.node.op == "Identity" else None
