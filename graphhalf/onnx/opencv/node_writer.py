"""Adding nodes to a model under repair, in the syntax of its opset."""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.shape_rules import END_OF_AXIS
from graphhalf.onnx.opencv.analysis.sizes import Entry
from graphhalf.onnx.opencv.analysis.static_values import StaticValues
from graphhalf.onnx.values import add_constant, value_names
from graphhalf.precision.floats import Array
from graphhalf.support.text import claim_name

Operand = ir.Value | Array | list[int] | float | None
"""A list becomes an int64 constant, and a number a float32 constant."""
_LONGEST_STEM = 32


class NodeWriter:
    """Inserts nodes before the node that is being repaired, and names them after it."""

    def __init__(self, known: StaticValues) -> None:
        self._known, self._graph = known, known.graph
        self._place: ir.Node | None = None
        self._stem = ""
        self.added: list[ir.Value] = []
        """The constants and node outputs that were added since `begin`."""

    def begin(self, place: ir.Node | None, stem: str) -> None:
        """Starts one repair. Without a place, nodes go to the end of the graph."""
        # Some exporters write names of hundreds of bytes, and each new name is stored three times.
        self._place, self._stem, self.added = place, stem[-_LONGEST_STEM:], []

    def new_name(self, wanted: str) -> str:
        """Returns a name that no node or value has, and reserves it."""
        return claim_name(wanted, self._names)

    def release_name(self, name: str | None) -> None:
        """Frees a name from `new_name` that is not used after all."""
        self._names.discard(name or "")

    def node(self, op: str, inputs: Sequence[Operand], outputs: int, **settings: Any) -> ir.Node:
        """Adds a node with that many outputs."""
        operands = [x if isinstance(x, ir.Value | None) else self.constant(x) for x in inputs]
        names = [self.new_name(f"{self._stem}/{op}") for _ in range(outputs)]
        node = ir.node(op, operands, settings, outputs=[*map(ir.val, names)], name=names[0])
        if self._place is None:
            self._graph.append(node)
        else:
            self._graph.insert_before(self._place, node)
        self.added += node.outputs
        return node

    def op(self, op: str, *inputs: Operand, **settings: Any) -> ir.Value:
        """Adds a node, and returns its only output."""
        return self.node(op, inputs, 1, **settings).outputs[0]

    def like(self, node: ir.Node, *inputs: Operand, **settings: Any) -> ir.Value:
        """Adds a copy of a node with other inputs. A setting of None removes that attribute."""
        merged = {**node.attributes, **settings}
        return self.op(node.op_type, *inputs, **{k: v for k, v in merged.items() if v is not None})

    def constant(self, values: Array | list[int] | float, part: str = "const") -> ir.Value:
        """Adds an initializer."""
        if isinstance(values, list):
            values = np.array(values, np.int64)
        elif not isinstance(values, np.ndarray | np.generic):
            values = np.array(values, np.float32)
        return self.stored(ir.tensor(np.asarray(values, order="C")), f"{self._stem}/{part}")

    def stored(self, tensor: ir.TensorProtocol, name: str) -> ir.Value:
        """Adds an initializer with this name, or with a number after it if it is taken."""
        value = ir.Value(name=self.new_name(name), const_value=tensor)
        self.added.append(add_constant(self._known.model, self._graph, value, []))
        return value

    def cast(self, x: ir.Value, dtype: ir.DataType = ir.DataType.FLOAT) -> ir.Value:
        """Adds a Cast, unless the value has that type already."""
        return x if self._known.dtype(x) == dtype else self.op("Cast", x, to=dtype.value)

    def gather(self, x: ir.Value, indices: Array, axis: int) -> ir.Value:
        """Adds a Gather by constant indices."""
        return self.op("Gather", x, indices.astype(np.int64), axis=axis)

    def scale_along(self, x: ir.Value, factors: Array, axis: int) -> ir.Value:
        """Adds a Mul by one factor for each position along an axis, unless they are all 1."""
        if (factors == 1).all():
            return x
        shape = [-1 if n == axis else 1 for n in range(self._known.rank(x))]
        return self.op("Mul", x, factors.astype(np.float32).reshape(shape))

    def combine(self, op: str, parts: Sequence[ir.Value]) -> ir.Value:
        """Adds an op of two operands, such as Add, as often as it takes to join all parts."""
        return reduce(lambda a, b: self.op(op, a, b), parts)

    def reshape(self, x: ir.Value, shape: Sequence[Entry]) -> ir.Value:
        """Adds a Reshape by a constant. Raises LookupError if too many sizes are open."""
        return self.op("Reshape", x, self.reshape_target(x, shape))

    def reshape_target(self, x: ir.Value, shape: Sequence[Entry]) -> list[int]:
        """Returns the constant for `reshape`. A 0 copies an open size, and -1 takes the rest."""
        target = [size if isinstance(size, int) else -1 for size in shape]
        if 0 in target:
            raise LookupError("a zero would copy a size")
        if target.count(-1) > 1:
            for axis, (own, wanted) in enumerate(zip(self._known.shape(x), shape, strict=False)):
                if target[axis] == -1 and own == wanted:
                    target[axis] = 0
        if target.count(-1) > 1:
            raise LookupError("it has several open sizes")
        return target

    def slice(
        self, x: ir.Value, axes: list[int], starts: list[int], stops: Sequence[int | None]
    ) -> ir.Value:
        """Adds a Slice. A stop of None is the end of its axis."""
        ends = [END_OF_AXIS if stop is None else stop for stop in stops]
        if self._known.opset < 10:
            return self.op("Slice", x, starts=starts, ends=ends, axes=axes)
        return self.op("Slice", x, starts, ends, axes)

    def pad(self, x: ir.Value, pads: list[int], value: float = 0.0) -> ir.Value:
        """Adds a Pad of float32. `pads` has the start of every axis, then the end of every axis."""
        if self._known.opset < 11:
            return self.op("Pad", x, pads=pads, value=value)
        return self.op("Pad", x, pads, value) if value else self.op("Pad", x, pads)

    def clip(self, x: ir.Value, low: float, high: float) -> ir.Value:
        """Adds a Clip of float32."""
        if self._known.opset < 11:
            return self.op("Clip", x, min=low, max=high)
        return self.op("Clip", x, low, high)

    def reduce(self, op: str, x: ir.Value, axes: list[int], keepdims: int = 1) -> ir.Value:
        """Adds a reduction, such as ReduceMean."""
        if self._known.opset < (13 if op == "ReduceSum" else 18):
            return self.op(op, x, axes=axes, keepdims=keepdims)
        return self.op(op, x, axes, keepdims=keepdims)

    @cached_property
    def _names(self) -> set[str]:
        return value_names(self._known.model) | {node.name or "" for node in self._graph}
