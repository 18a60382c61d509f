"""The types, shapes and constant values in a model's main graph, worked out on demand."""

import math
from collections.abc import Callable, Container, Hashable, Iterator
from contextlib import suppress
from itertools import count, zip_longest
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.evaluation import evaluate
from graphhalf.onnx.opencv.analysis.node_inference import NodeInference, TensorType
from graphhalf.onnx.opencv.analysis.shape_arithmetic import (
    as_entries,
    computed_entries,
    entries_of_shape,
)
from graphhalf.onnx.opencv.analysis.shape_rules import SHAPE_RULES, input_at
from graphhalf.onnx.opencv.analysis.sizes import Entry, OpenSize, Shape, is_fixed
from graphhalf.onnx.shapes import sizes_of
from graphhalf.onnx.values import stored_tensor
from graphhalf.precision.floats import Array

NOT_UNDERSTOOD = (ArithmeticError, LookupError, TypeError, ValueError)
"""What a node raises if too little is known of it, or if its settings are malformed."""

_MOST_ENTRIES = 32
_MOST_VALUES = 2**24
_RANDOM = ("Bernoulli", "Dropout", "Multinomial", "Random")
_CONSTANT_TYPES = {"value_float": "f4", "value_floats": "f4", "value_int": "i8", "value_ints": "i8"}


class _Known(NamedTuple):
    dtype: ir.DataType | None = None
    shape: Shape | None = None
    is_constant: bool = False
    entries: Array | None = None
    """The values of a tensor that is computed from shapes."""


class StaticValues:
    """What holds for every input of a model. A method raises LookupError if it cannot say.

    Each node is looked at once, and only if a question leads to it. An edit that keeps what the
    values compute leaves the answers true.
    """

    def __init__(self, model: ir.Model, optional_inputs: Container[str]) -> None:
        self.model, self.graph, self._optional_inputs = model, model.graph, optional_inputs
        self._inference = NodeInference()
        self.forget()

    @property
    def opset(self) -> int:
        """The version of the standard ops."""
        return self.model.opset_imports.get("", 0)

    def forget(self) -> None:
        """Drops every answer, so that what edits have revealed is taken into account."""
        self._known: dict[ir.Value, _Known] = {}
        self._values: dict[ir.Value, Array | None] = {}
        self._named_sizes: dict[Hashable, OpenSize] = {}
        self._symbols = count()

    def transfer(self, old: ir.Value, new: ir.Value) -> None:
        """Notes that `new` computes the same as `old`, so that its open sizes stay comparable."""
        known = self._known.get(old)
        if known and not known.is_constant and known.entries is None and known.shape is not None:
            self._known[new] = known

    def dtype(self, value: ir.Value | None) -> ir.DataType | None:
        """Returns the type of the value's elements, or None if it is unknown."""
        return self._look_up(value).dtype

    def shape(self, value: ir.Value | None) -> Shape:
        """Returns the value's shape. Open sizes that compare equal are equal at run time."""
        if (shape := self._look_up(value).shape) is None:
            raise LookupError("its rank is unknown")
        return shape

    def is_float32(self, value: ir.Value | None) -> bool:
        """Returns True if the value is known to be a tensor of float32."""
        return self.dtype(value) == ir.DataType.FLOAT

    def rank(self, value: ir.Value | None) -> int:
        """Returns the number of the value's axes."""
        return len(self.shape(value))

    def size(self, value: ir.Value | None, axis: int) -> int:
        """Returns the size of an axis that is not open."""
        if not isinstance(size := self.shape(value)[axis], int):
            raise LookupError("its size is open")
        return size

    def fixed_shape(self, value: ir.Value | None) -> list[int]:
        """Returns the shape of a value that has no open size."""
        return [self.size(value, axis) for axis in range(self.rank(value))]

    def is_constant(self, value: ir.Value | None) -> bool:
        """Returns True if the value follows from stored tensors and fixed sizes alone."""
        return self._look_up(value).is_constant

    def is_from_shapes(self, value: ir.Value | None) -> bool:
        """Returns True if the value is a few numbers that are computed from shapes."""
        return self._look_up(value).entries is not None

    def values(self, value: ir.Value | None) -> Array:
        """Returns the values of a constant."""
        if value is not None and self.is_constant(value):
            self._visit(value, self._has_values, self._compute)
            if (values := self._values[value]) is not None:
                return values
        raise LookupError("its values are unknown")

    def entries(self, value: ir.Value | None) -> list[Entry]:
        """Returns the numbers in a short tensor, such as the target of a Reshape."""
        if (entries := self._entry_array(value)) is not None:
            return list(entries.flat)
        if (length := math.prod(self.fixed_shape(value))) > _MOST_ENTRIES:
            raise LookupError("it is too long for a shape")
        return [None] * length

    def integers(self, node: ir.Node, name: str, position: int) -> list[int] | None:
        """Returns a setting that is an attribute in older opsets and an input in newer ones.

        Returns None if the node leaves it out.
        """
        if name in node.attributes:
            return list(node.attributes[name].as_ints())
        value = input_at(node, position)
        return None if value is None else [int(x) for x in self.values(value).flat]

    def _look_up(self, value: ir.Value | None) -> _Known:
        if value is None:
            return _Known()
        if value not in self._known:
            self._visit(value, self._known.__contains__, self._infer)
        return self._known[value]

    @staticmethod
    def _visit(
        wanted: ir.Value, is_done: Callable[[ir.Value], bool], work: Callable[[ir.Value], None]
    ) -> None:
        """Works on the sources first. Recursion would overflow the stack in a deep model."""
        waiting = [wanted]
        while waiting:
            if is_done(value := waiting[-1]):
                waiting.pop()
                continue
            node = value.producer()
            if sources := [x for x in (node.inputs if node else ()) if x and not is_done(x)]:
                waiting += sources
            else:
                work(value)

    def _infer(self, value: ir.Value) -> None:
        node, tensor = value.producer(), stored_tensor(value)
        is_default = value.is_graph_input() and value.name in self._optional_inputs
        if tensor is not None and not is_default:
            shape = tuple(tensor.shape.numpy())
            self._known[value] = _Known(tensor.dtype, shape, not tensor.dtype.is_string())
        elif node is None:
            self._known[value] = _Known(_declared(value).dtype, self._input_shape(value))
        else:
            self._known.update(zip(node.outputs, self._outputs(node), strict=True))
            if self._known[value].is_constant and not is_fixed(self._known[value].shape or [None]):
                self._settle_by_computing(node)

    def _settle_by_computing(self, node: ir.Node) -> None:
        """The shape of a scalar is settled already. That of a NonZero shows only in its result."""
        for value in (value for value in node.outputs if self._known[value].shape != ()):
            try:
                values = self.values(value)
                dtype = ir.DataType.from_numpy(values.dtype)
                self._known[value] = _Known(dtype, values.shape, is_constant=True)
            except NOT_UNDERSTOOD:
                self._known[value] = self._known[value]._replace(is_constant=False)

    def _input_shape(self, value: ir.Value) -> Shape | None:
        """Two inputs share an open size if they give the same axis the same name."""
        if value.shape is None or _declared(value).dtype is None:
            return None
        shape = []
        for axis, (size, declared) in enumerate(zip(sizes_of(value), value.shape, strict=True)):
            name = str(declared)
            key = (name if name.isidentifier() and name != "None" else value, axis)
            is_empty = declared == 0  # or open, to some exporters: nothing may be assumed
            fresh = self._new_size()
            shape.append(fresh if is_empty else size or self._named_sizes.setdefault(key, fresh))
        return tuple(shape)

    def _new_size(self) -> OpenSize:
        return OpenSize(1, (next(self._symbols),))

    def _outputs(self, node: ir.Node) -> Iterator[_Known]:
        is_plain = not node.domain and not has_subgraph(node)
        types = self._inferred_types(node) if is_plain else [TensorType()] * len(node.outputs)
        is_constant = is_plain and not node.op_type.startswith(_RANDOM)
        is_constant &= all(self._known[x].is_constant for x in node.inputs if x)
        entries = None
        if is_plain and not is_constant:
            with suppress(*NOT_UNDERSTOOD):
                entries = self._computed_entries(node, types[0].dtype)
        for value, (dtype, sizes) in zip(node.outputs, types, strict=True):
            if entries is not None and dtype is not None:
                yield _Known(dtype, entries.shape, is_fixed(entries.flat), entries)
                continue
            if sizes is None:  # the declared rank is trusted, but declared sizes are often stale
                sizes = _declared(value).shape
            filled = tuple(self._new_size() if x is None else x for x in sizes or ())
            shape = None if sizes is None else filled
            yield _Known(dtype or _declared(value).dtype, shape, is_constant and dtype is not None)

    def _inferred_types(self, node: ir.Node) -> list[TensorType]:
        inputs = [TensorType(*self._look_up(value)[:2]) for value in node.inputs]
        data = [
            self._setting(value) if _can_decide_shape(node, each.dtype) else None
            for value, each in zip(node.inputs, inputs, strict=True)
        ]
        types = self._inference.outputs(node, inputs, data, self.opset)
        if (rule := SHAPE_RULES.get(node.op_type)) is None:
            return types
        try:
            shape = tuple(rule(self, node))
        except NOT_UNDERSTOOD:
            return types
        if any(isinstance(size, int) and size < 0 for size in shape):
            return types
        return [TensorType(each.dtype or inputs[0].dtype, shape) for each in types]

    def _setting(self, value: ir.Value | None) -> Array | None:
        """Returns the values of a constant that is small enough to be a shape or a list of axes."""
        known = self._look_up(value)
        if known.is_constant and known.shape is not None and len(known.shape) <= 2:
            with suppress(LookupError):
                if math.prod(self.fixed_shape(value)) <= _MOST_ENTRIES:
                    return self.values(value)
        return None

    def _entry_array(self, value: ir.Value | None) -> Array | None:
        if (entries := self._look_up(value).entries) is not None:
            return entries
        values = self._setting(value)
        return None if values is None or values.dtype.kind not in "biuf" else as_entries(values)

    def _computed_entries(self, node: ir.Node, dtype: ir.DataType | None) -> Array | None:
        if node.op_type in ("Shape", "Size"):
            return entries_of_shape(node, self.shape(node.inputs[0]))
        if not any(map(self.is_from_shapes, node.inputs)) or node.op_type == "Expand":
            return None
        operands = [
            np.array(self.entries(x), object).reshape(self.fixed_shape(x)) if x else None
            for x in node.inputs
        ]
        return computed_entries(node, operands, dtype)

    def _has_values(self, value: ir.Value) -> bool:
        if value not in self._values:
            known, tensor = self._look_up(value), stored_tensor(value)
            if tensor is not None:
                self._values[value] = tensor.numpy()
            elif known.entries is not None and known.dtype is not None:
                self._values[value] = known.entries.astype(known.dtype.numpy())
            elif math.prod(x for x in known.shape or () if isinstance(x, int)) > _MOST_VALUES:
                self._values[value] = None
        return value in self._values

    def _compute(self, value: ir.Value) -> None:
        node, results = value.producer(), None
        assert node is not None
        with suppress(*NOT_UNDERSTOOD):
            if node.op_type == "Constant":
                (attribute,) = node.attributes.values()
                results = [np.array(attribute.value, _CONSTANT_TYPES[attribute.name])]
            elif all(self._values[x] is not None for x in node.inputs if x):
                results = evaluate(
                    node, [self._values[x] if x else None for x in node.inputs], self.opset
                )
        self._values.update(zip_longest(node.outputs, results or ()))


def has_subgraph(node: ir.Node) -> bool:
    """Returns True if the node is a loop, a branch or the like."""
    kinds = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)
    return any(each.type in kinds for each in node.attributes.values())


def _can_decide_shape(node: ir.Node, dtype: ir.DataType | None) -> bool:
    is_integer = dtype in (ir.DataType.INT64, ir.DataType.INT32)
    return is_integer or node.op_type in ("OneHot", "Range", "Resize", "Upsample")


def _declared(value: ir.Value) -> TensorType:
    if not isinstance(value.type, ir.TensorType):
        return TensorType()
    return TensorType(value.dtype, None if value.shape is None else (None,) * len(value.shape))
