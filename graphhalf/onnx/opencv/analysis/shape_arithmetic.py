"""Following sizes through the ops with which exporters compute one shape from another."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.evaluation import MOVES, settings_of
from graphhalf.onnx.opencv.analysis.sizes import Entry, OpenSize, Shape, product, quotient
from graphhalf.precision.floats import Array

_TYPES_OF_SIZES = (ir.DataType.INT64, ir.DataType.INT32, ir.DataType.FLOAT, ir.DataType.DOUBLE)


def as_entries(values: Array) -> Array:
    """Returns the values as Python's integers, with None for each that is not whole."""
    entries = [int(x) if math.isfinite(x) and x == int(x) else None for x in values.flat]
    return np.array(entries, object).reshape(values.shape)


def entries_of_shape(node: ir.Node, shape: Shape) -> Array:
    """Returns the output of a Shape or a Size node whose input has this shape."""
    if node.op_type == "Size":
        return np.array(product(shape), object)
    get = node.attributes.get_int
    return np.array(shape[get("start") : get("end")], object)


def computed_entries(
    node: ir.Node, operands: Sequence[Array | None], dtype: ir.DataType | None
) -> Array | None:
    """Returns the node's output for these entries, or None if it is no shape arithmetic."""
    op = node.op_type
    if move := MOVES.get(op):
        return np.array(move(settings_of(node), *operands), object)
    if op in ("Cast", "Ceil", "Floor"):
        return operands[0] if dtype in _TYPES_OF_SIZES else None
    if op == "ReduceProd" and (sizes := operands[0]) is not None and sizes.ndim == 1:
        kept = (1,) * node.attributes.get_int("keepdims", 1)
        is_skipped = node.attributes.get_int("noop_with_empty_axes")
        return None if is_skipped else np.full(kept, product(sizes), object)
    function = _ELEMENTWISE.get(op)
    if op == "Div" and dtype is not None and dtype.is_integer():
        function = _integer_quotient
    if function is None:
        return None
    return np.array(np.frompyfunc(function, len(operands), 1)(*operands), object)


def _absolute(a: Entry) -> Entry:
    return abs(a) if isinstance(a, int) else a


def _sum(a: Entry, b: Entry) -> Entry:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    if 0 in (a, b):
        return a or b
    return product([2, a]) if a == b else None


def _integer_quotient(a: Entry, b: Entry) -> Entry:
    is_plain = isinstance(a, int) and isinstance(b, int) and a >= 0 and b > 0
    return a // b if is_plain else quotient(a, b)  # type: ignore[operator]


def _equal(a: Entry, b: Entry) -> Entry:
    if a is None or b is None:
        return None
    if a == b or not (isinstance(a, OpenSize) or isinstance(b, OpenSize)):
        return int(a == b)
    return 0 if any(isinstance(x, int) and x < 0 for x in (a, b)) else None


def _choice(condition: Entry, a: Entry, b: Entry) -> Entry:
    if condition is None:
        return None
    return a if condition else b


_ELEMENTWISE: Mapping[str, Callable[..., Entry]] = {
    "Abs": _absolute,
    "Add": _sum,
    "Div": quotient,
    "Equal": _equal,
    "Mul": lambda a, b: product([a, b]),
    "Sub": lambda a, b: _sum(a, product([-1, b])),
    "Where": _choice,
}
