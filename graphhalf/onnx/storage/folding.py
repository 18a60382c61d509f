"""Computing a packed kernel from its nodes, as a runtime does when it loads the model."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial, reduce

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.values import stored_tensor
from graphhalf.precision.floats import Array

_MOST_VALUES = 400  # in one weight's nodes, which is about twice as many as graphhalf writes
_MOST_VALUES_PER_BYTE = 1024  # a damaged file could otherwise ask for any amount of memory
_ELEMENTWISE: Mapping[str, Callable[..., Array]] = {
    "Add": np.add,
    "Cast": lambda values, to: values.astype(ir.DataType(to).numpy()),
    "Floor": np.floor,
    "Mul": np.multiply,
    "Sub": np.subtract,
    "Sum": lambda *terms: reduce(np.add, terms),
}
_Shape = tuple[int, ...]


def constant_parts(result: ir.Value) -> list[ir.Value]:
    """Returns the value and all that it comes from, if only the ops of unpacking compute it."""
    parts, seen = [result], {result}
    for value in parts:  # grows as it goes
        if stored_tensor(value) is not None:
            continue
        node = value.producer()
        if not node or node.domain or node.op_type not in _OPS or len(parts) >= _MOST_VALUES:
            return []
        parts += [x for x in dict.fromkeys(node.inputs) if x and x not in seen]
        seen.update(filter(None, node.inputs))
    return parts


def folded(result: ir.Value) -> ir.TensorProtocol | None:
    """Returns a value that has `constant_parts` as a tensor, which is computed when it is read.

    Returns None if the shapes of its nodes do not fit together.
    """
    parts = constant_parts(result)
    most = _MOST_VALUES_PER_BYTE * sum(x.nbytes for x in map(stored_tensor, parts) if x is not None)

    @cache
    def shape_of(value: ir.Value) -> _Shape:
        if (tensor := stored_tensor(value)) is not None:
            return tuple(tensor.shape.numpy())
        node = value.producer()
        assert node
        shape = _shape(node, [shape_of(source) for source in node.inputs if source])
        if not 0 < math.prod(shape) <= most:
            raise ValueError("a step is empty, or too large")
        return shape

    try:
        shape = ir.Shape(shape_of(result))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return None
    return ir.LazyTensor(lambda: ir.Tensor(_evaluate(result, {})), ir.DataType.FLOAT, shape)


def _shape(node: ir.Node, shapes: list[_Shape]) -> _Shape:
    if node.op_type in _ELEMENTWISE:
        return np.broadcast_shapes(*shapes)
    if node.op_type == "Gather":
        axis = range(len(shapes[0]))[node.attributes.get_int("axis") or 0]
        return (*shapes[0][:axis], *shapes[1], *shapes[0][axis + 1 :])
    # The other ops only move values, so they can be tried on values that take no memory.
    blanks = [np.empty(shape, "V0") for shape in shapes]
    if node.op_type != "Concat":
        blanks[1:] = [stored_tensor(x).numpy() for x in node.inputs[1:] if x]  # type: ignore[union-attr]
    return _apply(node, blanks).shape


def _evaluate(value: ir.Value, known: dict[ir.Value, Array]) -> Array:
    if (tensor := stored_tensor(value)) is not None:
        return tensor.numpy()
    if value not in known:
        node = value.producer()
        assert node
        known[value] = _apply(node, [_evaluate(each, known) for each in node.inputs if each])
    return known[value]


def _apply(node: ir.Node, operands: list[Array]) -> Array:
    settings = {name: setting.value for name, setting in node.attributes.items()}
    return _OPS[node.op_type](*operands, **settings)


def _slice(values: Array, starts: Array, ends: Array, axes: Array) -> Array:
    (start,), (end,), (axis,) = starts, ends, axes
    return np.moveaxis(np.moveaxis(values, axis, 0)[start:end], 0, axis)


_OPS: Mapping[str, Callable[..., Array]] = {
    **_ELEMENTWISE,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Flatten": lambda values, axis=1: values.reshape(math.prod(values.shape[:axis]), -1),
    "Gather": partial(np.take, axis=0),
    "Reshape": np.reshape,
    "Slice": _slice,
    "Transpose": lambda values, perm=None: values.transpose(perm),
}
