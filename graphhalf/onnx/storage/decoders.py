"""Putting the nodes that decode a weight in its place."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.values import add_constant, remove_if_unread, value_names
from graphhalf.precision.floats import Array
from graphhalf.support.text import claim_name


class Decoders:
    """Builds them for one weight after another, between `begin` and `finish`."""

    def __init__(self, model: ir.Model) -> None:
        self.opset = model.opset_imports.get("", 0)
        self._model, self._taken = model, value_names(model)
        self._shared: dict[object, ir.Value] = {}

    def begin(self, weight: ir.Value) -> None:
        assert weight.graph is not None
        self._weight, self._graph, self._nodes = weight, weight.graph, list[ir.Node]()

    def finish(self, decoded: ir.Value) -> None:
        """It takes the weight's name."""
        weight, graph, name = self._weight, self._graph, self._weight.name
        if len(graph):
            graph.insert_before(graph[0], self._nodes)
        else:
            graph.extend(self._nodes)
        if weight.is_graph_output():
            decoded.type, decoded.shape = weight.type, weight.shape
        weight.replace_all_uses_with(decoded, replace_graph_outputs=True)
        remove_if_unread(weight)
        decoded.name = name

    def stored(self, part: str | None, tensor: ir.TensorProtocol) -> ir.Value:
        value = ir.Value(name=self._new_name(part), const_value=tensor)
        return add_constant(self._model, self._graph, value, self._nodes)

    def constant(self, values: Array | float) -> ir.Value:
        """A small one, which the weights of a graph share."""
        array = values if isinstance(values, np.ndarray) else np.array(values, np.float32)
        key = self._graph, array.dtype, array.shape, array.tobytes()
        if (value := self._shared.get(key)) is None or not value.is_initializer():
            value = self._shared[key] = self.stored(None, ir.tensor(array))
        return value

    def computed(
        self, op: str, *sources: ir.Value, part: str | None = None, **settings: int | list[int]
    ) -> ir.Value:
        self._nodes.append(node := ir.node(op, sources, settings, name=""))
        node.outputs[0].name = self._new_name(part)
        return node.outputs[0]

    def as_floats(self, value: ir.Value, part: str | None = None) -> ir.Value:
        return self.computed("Cast", value, part=part, to=ir.DataType.FLOAT.value)

    def _new_name(self, part: str | None) -> str:
        wanted = f"{self._weight.name}/{part}" if part else f"u{len(self._taken):x}"
        return claim_name(wanted, self._taken)
