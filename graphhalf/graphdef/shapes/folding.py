"""Computing what does not depend on a graph's inputs, with NumPy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from graphhalf.errors import InputError, did_you_mean
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import DT_FLOAT, DT_QUINT8, NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, input_names, int_list, node_name
from graphhalf.graphdef.ir.tensors import Constant
from graphhalf.graphdef.weights.walker import constant_nodes
from graphhalf.precision.floats import Array
from graphhalf.support.tensorflow_types import dtype_name

_MOST_VALUES_COMPUTED = 2**26  # in one graph


def is_plain_dequantize(node: NodeDef) -> bool:
    """Returns whether a Dequantize turns quint8 into float32 in a mode that graphhalf decodes."""
    types = attr(node, "T", "type"), attr(node, "dtype", "type", DT_FLOAT)
    return types == (DT_QUINT8, DT_FLOAT) and attr(node, "mode", "s") != b"SCALED"


def dequantized(node: NodeDef, codes: Array, low: Array, high: Array) -> Array:
    """Returns what a Dequantize computes. Raises ValueError unless it has one quint8 range."""
    if not is_plain_dequantize(node) or low.size + high.size != 2:
        raise ValueError("only a per-tensor range of quint8 is decoded")
    start, step = low.item(), (high.item() - low.item()) / 255
    if attr(node, "mode", "s") == b"MIN_FIRST" and step:
        steps = float(np.float32(start) / np.float32(step))  # near a tie, the precision decides
        start = step * math.copysign(math.floor(abs(steps) + 0.5), start)
    return np.asarray(start + step * codes.astype(np.float64), np.float32)


def _strided_slice(node: NodeDef, values: Array, *bounds: Array) -> Array:
    def is_set(mask: str, axis: int) -> bool:
        return bool(attr(node, f"{mask}_mask", "i", 0) >> axis & 1)

    index: list[Any] = []
    for axis, (begin, end, stride) in enumerate(zip(*bounds, strict=True)):
        if is_set("ellipsis", axis):
            index.append(...)
        elif is_set("new_axis", axis):
            index.append(None)
        elif is_set("shrink_axis", axis):
            index.append(begin)
        else:
            begin = None if is_set("begin", axis) else begin
            index.append(slice(begin, None if is_set("end", axis) else end, stride))
    return np.asarray(values[tuple(index)])


def _cast(node: NodeDef, values: Array) -> Array:
    dtype = dtype_name(attr(node, "DstT", "type", 0))
    if dtype not in ("bool", "float32", "float64", "int32", "int64"):
        raise ValueError(f"a Cast to {dtype} is not folded")
    if attr(node, "Truncate", "b") and values.dtype == np.float64:
        raise ValueError("NumPy would round")
    is_to_integers = values.dtype.kind == "f" and dtype.startswith("int")
    if is_to_integers and not np.all(np.abs(values.astype(np.float64)) < np.iinfo(dtype).max):
        raise ValueError("each runtime has its own result for a value that does not fit")
    return values.astype(dtype)


def _squeeze(node: NodeDef, values: Array) -> Array:
    return values.squeeze(tuple(int_list(node, "squeeze_dims")) or None)


def _elementwise(function: Callable[..., Array]) -> Callable[..., Array]:
    def apply(node: NodeDef, *operands: Array) -> Array:
        if math.prod(np.broadcast_shapes(*(x.shape for x in operands))) > _MOST_VALUES_COMPUTED:
            raise ValueError("too large to fold")
        return np.asarray(function(*operands), operands[0].dtype)

    return apply


def _condition(function: Callable[..., Array]) -> Callable[..., Array]:
    def apply(node: NodeDef, first: Array, second: Array) -> Array:
        if first.size != 1 or second.size != 1:
            raise ValueError("only a single condition is folded")
        return function(first, second)

    return apply


RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("Identity", "StopGradient", "Dropout"), lambda node, x: x),
    **dict.fromkeys(("Add", "AddV2"), _elementwise(np.add)),
    "Sub": _elementwise(np.subtract),
    "Mul": _elementwise(np.multiply),
    "RealDiv": _elementwise(np.divide),
    "Maximum": _elementwise(np.maximum),
    "Minimum": _elementwise(np.minimum),
    "Neg": _elementwise(np.negative),
    "Square": _elementwise(np.square),
    "Sqrt": _elementwise(np.sqrt),
    "Rsqrt": _elementwise(lambda x: 1 / np.sqrt(x)),
    "Reciprocal": _elementwise(np.reciprocal),
    "LogicalNot": lambda node, x: np.logical_not(x),
    "Equal": _condition(np.equal),
    "Greater": _condition(np.greater),
    "Less": _condition(np.less),
    "LogicalAnd": _condition(np.logical_and),
    "Cast": _cast,
    "Dequantize": dequantized,
    "Squeeze": _squeeze,
    "StridedSlice": _strided_slice,
    "Reshape": lambda node, x, shape: x.reshape(shape),
    "ExpandDims": lambda node, x, axis: np.expand_dims(x, axis.item()),
    "Transpose": lambda node, x, order: x.transpose(order),
    "Shape": lambda node, x: np.array(x.shape, dtype_name(attr(node, "out_type", "type", 3))),
    "Pack": lambda node, *xs: np.stack(xs, attr(node, "axis", "i", 0)),
    "ConcatV2": lambda node, *xs: np.concatenate(xs[:-1], xs[-1].item()),
    "Prod": lambda node, x, axes: x.prod(
        tuple(axes.flat), x.dtype, keepdims=attr(node, "keep_dims", "b", False)
    ),
}


def constant_named(graph: Graph, name: str) -> Array:
    """Returns the value of a Const or of a node that decodes one, with 16-bit floats as float32."""
    known = []
    for scope in graph.scopes.values():
        evaluator = ConstantEvaluator(scope)
        constants = {scope.qualified(x): x for x in scope.nodes if evaluator.is_constant(x)}
        known += list(constants)
        if name not in constants:
            continue
        stored = scope.constant(scope.nodes[constants[name]])
        if stored and stored.dtype == "string":
            return np.array(stored.tensor.string_val, object)
        values = (
            stored.values() if stored and stored.is_numeric else evaluator.value(constants[name])
        )
        if values is None:
            raise InputError(f"{graph.label}: {name} is of a kind that graphhalf cannot decode.")
        return values
    raise InputError(
        f"{graph.label} has no constant named {name}.{did_you_mean(name, known)} "
        "`graphhalf inspect --json` lists them."
    )


class ConstantEvaluator:
    """Computes the nodes that depend only on Consts. A weight is read only if it is needed."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._rank = {name: i for i, name in enumerate(constant_nodes(scope, set(RULES)))}
        self._values: dict[str, Array | None] = {}
        self._values_left = _MOST_VALUES_COMPUTED

    def is_constant(self, reference: str) -> bool:
        """Returns whether a tensor is computed from Consts alone, by ops that can be folded."""
        return node_name(reference) in self._rank

    def value(self, reference: str) -> Array | None:
        """Returns a tensor's value, or None if it is not constant, too large or not computable."""
        if not self.is_constant(reference):
            return None
        needed, waiting = set(), [node_name(reference)]
        while waiting:
            name = waiting.pop()
            if name not in needed and name not in self._values:
                needed.add(name)
                waiting += self._sources(name)
        for name in sorted(needed, key=self._rank.__getitem__):
            self._values[name] = self._evaluate(name)
        return self._values[node_name(reference)]

    def _sources(self, name: str) -> list[str]:
        node = self._scope.nodes[name]
        return [] if node.op == "Const" else input_names(node)

    def _evaluate(self, name: str) -> Array | None:
        node = self._scope.nodes[name]
        if node.op == "Const":
            constant = Constant(self._scope.graph, node)
            fits = constant.is_numeric and self._afford(constant.count)
            return constant.values() if fits else None
        operands = [self._values[source] for source in self._sources(name)]
        sizes = [operand.size for operand in operands if operand is not None]
        if len(sizes) < len(operands) or sum(sizes) > self._values_left:
            return None
        try:
            with np.errstate(all="ignore"):
                value = np.asarray(RULES[node.op](node, *operands))
        except (ValueError, TypeError, IndexError, OverflowError):  # operands unfit for the op
            return None
        is_view = np.may_share_memory(value, operands[0])
        return value if is_view or self._afford(value.size) else None

    def _afford(self, count: int) -> bool:
        if count > self._values_left:
            return False
        self._values_left -= count
        return True
