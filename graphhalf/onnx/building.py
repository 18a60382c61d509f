"""Adding nodes and constants to an ONNX graph."""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from graphhalf.precision.floats import Array
from graphhalf.support.text import unused_name


class Builder(NamedTuple):
    """Appends nodes to a graph, with names that start with `name`. Sort the graph afterwards."""

    graph: ir.Graph
    name: str

    def op(
        self,
        kind: str,
        *inputs: ir.Value | Array | list[int] | None,
        **settings: int | str | list[int],
    ) -> ir.Value:
        """Adds a node and returns its output. Arrays and lists become initializers."""
        operands = [x if x is None or isinstance(x, ir.Value) else self.constant(x) for x in inputs]
        self.graph.append(node := ir.node(kind, operands, settings, name=f"{self.name}/{kind}"))
        node.outputs[0].name = f"{self.name}/{kind}__{len(self.graph)}"
        return node.outputs[0]

    def constant(self, values: Array | list[int]) -> ir.Value:
        """Adds an initializer."""
        name = unused_name(f"{self.name}/const", self.graph.initializers)
        value = ir.val(name, const_value=ir.tensor(np.ascontiguousarray(values)))
        self.graph.register_initializer(value)
        return value
