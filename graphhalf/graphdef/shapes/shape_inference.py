"""The shapes of a graph's tensors, and the sizes that it computes, without TensorFlow."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs, node_name, port_of
from graphhalf.graphdef.ir.tensors import Constant
from graphhalf.graphdef.shapes import folding
from graphhalf.graphdef.shapes.folding import ConstantEvaluator
from graphhalf.graphdef.shapes.shape_rules import RULES, Static
from graphhalf.graphdef.shapes.sizes import Open, Shape, Size, batch_of, is_fixed
from graphhalf.graphdef.signature import describe_input
from graphhalf.precision.floats import Array
from graphhalf.support.tensorflow_types import dtype_name

_MOST_SIZES = 16
_UNKNOWN = Static()
_UNFIT = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError)
_FOLDED_ON_SIZES = ops.op_set("""
    ConcatV2 ExpandDims Identity Maximum Minimum Neg Pack Prod Reshape Square Squeeze StopGradient
    StridedSlice Transpose
""")
_SIZE_RULES: dict[str, Callable[..., Any]] = {
    **{op: folding.RULES[op] for op in _FOLDED_ON_SIZES},
    **dict.fromkeys(("Add", "AddV2"), lambda node, a, b: a + b),
    "Cast": lambda node, x: x,
    "FloorDiv": lambda node, a, b: a // b,
    "GatherV2": lambda node, x, indices, axis: np.take(x, indices, axis.item()),
    "Mul": lambda node, a, b: a * b,
    "Slice": lambda node, x, begin, size: x[begin.item() :][: size.item() % (x.size + 1)],
    "Sub": lambda node, a, b: a - b,
}


class Shapes:
    """Infers the shapes and the small integer values of a scope's tensors on demand.

    Results are cached, and stay valid across edits that keep each node's value.
    """

    def __init__(self, scope: Scope, stored: Scope | None = None) -> None:
        """`stored` holds the constants that a text graph only names."""
        self._scope, self._stored = scope, stored or scope
        self._known: dict[str, Static] = {}

    def of(self, reference: str) -> Shape | None:
        """Returns a tensor's shape, or None if its rank is unknown."""
        shape: Shape | None = self.static(reference).shape
        return shape

    def shape(self, reference: str) -> Shape:
        """Returns the shape of a tensor whose rank is known."""
        shape = self.of(reference)
        assert shape is not None
        return shape

    def sizes(self, reference: str) -> list[Size] | None:
        """Returns the values of an integer scalar or short vector, or None if they are unknown."""
        value = self.static(reference).value
        return None if value is None else value.reshape(-1).tolist()

    def is_constant(self, reference: str) -> bool:
        """Returns whether a tensor is computed from Consts alone."""
        return self.static(reference).is_constant

    def constant(self, reference: str) -> Array | None:
        """Returns a constant tensor's value, or None if it cannot be computed."""
        if stored := self._scope.constant(self._scope.nodes.get(node_name(reference))):
            return stored.values() if stored.is_numeric else None
        return self._evaluator.value(reference)

    def scalar(self, reference: str) -> float | None:
        """Returns the number in a constant with one element, or None for any other tensor."""
        is_one = self.is_constant(reference) and set(self.of(reference) or ()) <= {1}
        values = self.constant(reference) if is_one else None
        return None if values is None or values.size != 1 else float(values.item())

    def assume(self, name: str, shape: Shape) -> None:
        """Records a node's shape, in place of inferring it."""
        self._known[name] = Static(shape)

    def forget(self, *names: str) -> None:
        """Drops the cached results for nodes whose values have changed."""
        for name in names:
            self._known.pop(name, None)

    def static(self, reference: str) -> Static:
        """Returns all that is known of a tensor before the graph runs."""
        if (known := self._known.get(reference)) is not None:
            return known
        waiting = [node_name(reference)]
        entered: dict[str, tuple[NodeDef | None, list[str]]] = {}  # which also ends a cycle
        while waiting:
            if (name := waiting[-1]) in self._known:
                waiting.pop()
            elif name in entered:
                node, sources = entered[name]
                operands = [self._recalled(source) for source in sources]
                self._known[waiting.pop()] = self._infer(node, operands) if node else _UNKNOWN
            else:
                node = self._scope.nodes.get(name) or self._stored.nodes.get(name)
                sources = data_inputs(node) if node and node.op != "Const" else []
                entered[name] = node, sources
                waiting += [source for source in map(node_name, sources) if source not in entered]
        return self._recalled(reference)

    def _recalled(self, reference: str) -> Static:
        """Returns a cached result.

        Of a node's outputs after the first, only a Split's are known.
        """
        if (known := self._known.get(reference)) is not None:
            return known
        node = self._scope.nodes.get(name := node_name(reference))
        if node is not None and node.op != "Split" and port_of(reference):
            return _UNKNOWN
        return self._known.get(name, _UNKNOWN)

    @cached_property
    def _evaluator(self) -> ConstantEvaluator:
        return ConstantEvaluator(self._scope)

    def _infer(self, node: NodeDef, operands: list[Static]) -> Static:
        op = node.op
        if op == "Const" and "value" in node.attr:
            constant = Constant(self._stored.graph, node)
            has_sizes = constant.dtype in ("int32", "int64") and constant.count <= _MOST_SIZES
            sizes = constant.values().astype(int) if has_sizes else None
            return Static(constant.shape, sizes, True, constant)
        if op in ("Placeholder", "PlaceholderWithDefault"):  # a feed may differ from the default
            return Static(self._shape_of_input(node.name))
        is_constant = op in folding.RULES and all(x.is_constant for x in operands)
        try:
            if op == "Shape":
                value = _as_array(list(operands[0].shape))
            elif _computes_sizes(node, operands):
                value = _as_array(_SIZE_RULES[op](node, *(x.value for x in operands)))
            else:
                shape = RULES[op](node, *operands)
                is_valid = shape is not None and all(isinstance(n, Open) or n >= 0 for n in shape)
                return Static(shape if is_valid else None, None, is_constant)
        except _UNFIT:
            return Static(None, None, is_constant)
        return Static(value.shape, value, is_constant)

    def _shape_of_input(self, name: str) -> Shape | None:
        declared = describe_input(self._scope, name).shape
        if declared is None and (rank := self._rank_by_use(name)):
            declared = (None,) * rank
        if declared is None:
            return None
        symbols = [batch_of(name), *(Open((f"{name}:{axis}",)) for axis in range(1, len(declared)))]
        return tuple(open if n is None else n for n, open in zip(declared, symbols, strict=False))

    def _rank_by_use(self, name: str) -> int | None:
        """Infers the rank of an input that declares none from the first layer that reads it."""
        ranks: Mapping[str, int] = {"MatMul": 2, "Conv2D": 4, "DepthwiseConv2dNative": 4}
        for _ in range(_MOST_SIZES):
            if not (readers := [e.node for e in self._scope.readers(name) if e.node.op != "Shape"]):
                break
            name, op = readers[0].name, readers[0].op
            if op not in ops.KEEP_THE_SHAPE | ops.BINARY | {"Pad", "MirrorPad"}:
                return ranks.get(op)
        return None


def _computes_sizes(node: NodeDef, operands: list[Static]) -> bool:
    """Returns whether a node makes integers of known integers, in a way that is followed here."""
    if node.op not in _SIZE_RULES or not operands or any(x.value is None for x in operands):
        return False
    if node.op == "Cast":
        return dtype_name(attr(node, "DstT", "type", 0)) in ("int32", "int64")
    return not attr(node, "batch_dims", "i")


def _as_array(value: Any) -> Array:
    array = np.asarray(value, object)
    if array.size > _MOST_SIZES:
        raise ValueError("too many to be sizes")
    return array.astype(int) if is_fixed(*array.flat) else array
