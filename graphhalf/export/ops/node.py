"""A TensorFlow node in the graph that tf2onnx is converting, and the ONNX nodes that replace it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from onnx import helper

from graphhalf.precision.floats import Array
from graphhalf.support.optional import require

Operand = str | Array | int | list[int]
"""The name of a value, or a new constant. Python's integers become int64."""
TO_THE_END = 2**63 - 1

_KEEP_SIGNS = {"Add", "Concat", "Div", "Identity", "Max", "Min", "Mul"}
_KEEP_SIGN_OF_FIRST = {"Cast", "Gather", "ReduceProd", "Reshape", "Slice", "Squeeze", "Unsqueeze"}


class InexactError(Exception):
    """A node has no exact conversion. The message says why, as in "it pools across channels"."""


class Node:
    """A node that is about to be converted. The nodes that it reads are already in ONNX."""

    def __init__(self, graph: Any, raw: Any, handlers: Mapping[str, Any]) -> None:
        """`graph` and `raw` are tf2onnx's objects, and `handlers` is its table of conversions."""
        self.graph, self.raw, self._handlers = graph, raw, handlers
        self.op: str = raw.type
        self.inputs: list[str] = list(raw.input)
        self.outputs: list[str] = list(raw.output)

    def dtype(self, value: str) -> np.dtype[Any]:
        """Returns the type of a value's elements."""
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.graph.get_dtype(value)))

    def shape(self, value: str) -> list[int]:
        """Returns a value's sizes, with -1 for an open one. Refuses a value of unknown rank."""
        if (shape := self.graph.get_shape(value)) is None:
            raise InexactError("the rank of its input is not known")
        return list(shape)

    def constant(self, value: str) -> Array | None:
        """Returns the numbers of a constant, or None if the value is computed."""
        return constant_of(self.graph, value)

    def attr(self, name: str, default: Any = None) -> Any:
        """Returns an attribute, with text decoded."""
        value = self.raw.get_attr_value(name, default)
        return value.decode() if isinstance(value, bytes) else value

    def set_input(self, position: int, operand: Operand) -> None:
        """Makes the node read something else, before tf2onnx converts it."""
        name = self._name_of(operand)
        self.graph.replace_input(self.raw, self.inputs[position], name, position)
        self.inputs[position] = name

    def add(self, op: str, *inputs: Operand, **attrs: Any) -> str:
        """Adds an ONNX node, and returns the name of its output."""
        names = [self._name_of(operand) for operand in inputs]
        return str(self.graph.make_node(op, names, attrs, op_name_scope=self.raw.name).output[0])

    def cast(self, value: str, dtype: DTypeLike) -> str:
        """Returns the value in another type."""
        if self.dtype(value) == dtype:
            return value
        return self.add("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def number(self, number: float, like: str) -> Array:
        """Returns a scalar of the same type as the value `like`."""
        return np.array(number, self.dtype(like))

    def size(self, value: str, axis: int) -> str:
        """Returns the size of one axis of a value, as an int64 scalar."""
        return self.add("Gather", self.add("Shape", value), axis)

    def convert_as_usual(self) -> None:
        """Lets tf2onnx convert the node in place."""
        self._handle(self.raw)

    def usual_results(self, *inputs: Operand, outputs: int | None = None) -> list[str]:
        """Returns the first outputs of tf2onnx's conversion of the same op on other inputs."""
        clone = self.graph.make_node(
            self.op,
            [self._name_of(operand) for operand in inputs],
            dict(self.raw.attr),
            output_count=len(self.outputs),
            op_name_scope=self.raw.name,
            shapes=self.raw.output_shapes,
            dtypes=self.raw.output_dtypes,
            infer_shape_dtype=False,
        )
        results = [self.add("Identity", name) for name in clone.output[:outputs]]
        self._handle(clone)
        return results

    def replace_with(self, results: Sequence[str]) -> None:
        """Removes the node, and gives the names of its first outputs to `results`."""
        shapes, dtypes = self.raw.output_shapes, self.raw.output_dtypes
        self.graph.remove_node(self.raw.name)
        for result, name, shape, dtype in zip(results, self.outputs, shapes, dtypes, strict=False):
            self.graph.make_node(
                "Identity",
                [result],
                outputs=[name],
                shapes=[shape],
                dtypes=[dtype],
                op_name_scope=self.raw.name,
            )

    def _handle(self, raw: Any) -> None:
        handler, settings = self._handlers[self.op]
        raw.type = settings.get("onnx_op", self.op)
        handler(self.graph, raw, **{**settings, "tf_op": self.op})

    def _name_of(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        values = operand if isinstance(operand, np.ndarray) else np.array(operand, np.int64)
        name = require("tf2onnx.utils").make_name(f"{self.raw.name}/const")
        return str(self.graph.make_const(name, values).output[0])


Rule = Callable[[Node], str | Sequence[str] | None]
"""Returns the values that replace a node, or None if tf2onnx is to convert it as it now is.
An empty list says that the rule has converted the node in place."""


def constant_of(graph: Any, value: str) -> Array | None:
    """Returns the numbers of a constant in one of tf2onnx's graphs, or None for any other value."""
    producer = graph.get_node_by_output(value)
    if producer is None or not producer.is_const():
        return None
    return np.asarray(producer.get_tensor_value(as_list=False))


def is_size(graph: Any, value: str, depth: int = 16) -> bool:
    """Returns whether a value is computed from tensor sizes so that it cannot be negative."""
    if (values := constant_of(graph, value)) is not None:
        return values.dtype.kind in "iu" and bool((values >= 0).all())
    if (producer := graph.get_node_by_output(value)) is None or not depth:
        return False
    if producer.type in _KEEP_SIGNS:
        return all(is_size(graph, name, depth - 1) for name in producer.input)
    if producer.type in _KEEP_SIGN_OF_FIRST:
        return is_size(graph, producer.input[0], depth - 1)
    return producer.type in ("Shape", "Size")
