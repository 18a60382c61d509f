"""Putting the nodes that decode a weight in its place."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.values import add_constant, remove_if_unread, value_names
from graphhalf.precision.floats import Array
from graphhalf.support.text import claim_name

_FIRST_WITH_SLICE_INPUTS = 10


class Decoders:
    """Builds the nodes that decode a stored weight to float32, between `begin` and `finish`."""

    def __init__(self, model: ir.Model) -> None:
        self.opset = model.opset_imports.get("", 0)
        self._model, self._taken = model, value_names(model)
        self._shared: dict[object, ir.Value] = {}
        self._last_shared: dict[ir.Graph, ir.Node] = {}

    def begin(self, weight: ir.Value) -> None:
        """Starts on the nodes that will replace this value."""
        assert weight.graph is not None
        self._weight, self._graph, self._nodes = weight, weight.graph, list[ir.Node]()

    def finish(self, decoded: ir.Value) -> None:
        """Puts the nodes into the graph. `decoded` takes the weight's place and name."""
        weight, name = self._weight, self._weight.name
        self._insert(self._nodes)
        if weight.is_graph_output():
            decoded.type, decoded.shape = weight.type, weight.shape
        weight.replace_all_uses_with(decoded, replace_graph_outputs=True)
        remove_if_unread(weight)
        decoded.name = name

    def stored(self, part: str | None, tensor: ir.TensorProtocol) -> ir.Value:
        """Adds a constant, which is named after the weight and `part`, if that is given."""
        value = ir.Value(name=self._new_name(part), const_value=tensor)
        return add_constant(self._model, self._graph, value, self._nodes)

    def constant(self, values: Array | float) -> ir.Value:
        """Adds a small constant, which the weights of a graph share where they can."""
        array = values if isinstance(values, np.ndarray) else np.array(values, np.float32)
        key = self._graph, array.dtype, array.shape, array.tobytes()
        if (value := self._shared.get(key)) is None or not value.is_initializer():
            value = self._shared[key] = self.stored(None, ir.tensor(array))
        return value

    def computed(
        self, op: str, *sources: ir.Value, part: str | None = None, **settings: int | list[int]
    ) -> ir.Value:
        """Adds a node, and returns its output."""
        self._nodes.append(node := ir.node(op, sources, settings, name=""))
        node.outputs[0].name = self._new_name(part)
        return node.outputs[0]

    def shared(self, op: str, *sources: ir.Value, **settings: int) -> ir.Value:
        """Like `computed`, but makes one node for all weights, if its sources are shared too."""
        key = op, sources, *settings.items()
        if key not in self._shared:
            value = self.computed(op, *sources, part=None, **settings)
            if any(source.producer() in self._nodes for source in sources):
                return value
            self._insert([node := self._nodes.pop()])
            self._shared[key], self._last_shared[self._graph] = value, node
        return self._shared[key]

    def as_floats(self, value: ir.Value, part: str | None = None) -> ir.Value:
        """Adds a Cast to float32."""
        return self.computed("Cast", value, part=part, to=ir.DataType.FLOAT.value)

    def cut(self, value: ir.Value, axis: int, start: int, end: int) -> ir.Value:
        """Adds a Slice along one axis."""
        bounds = {"starts": [start], "ends": [end], "axes": [axis]}
        if self.opset < _FIRST_WITH_SLICE_INPUTS:
            return self.computed("Slice", value, part=None, **bounds)
        given = (self.constant(np.array(each, np.int64)) for each in bounds.values())
        return self.computed("Slice", value, *given)

    def _insert(self, nodes: list[ir.Node]) -> None:
        """They go before all other nodes, except for the shared ones."""
        if last := self._last_shared.get(self._graph):
            self._graph.insert_after(last, nodes)
        elif len(self._graph):
            self._graph.insert_before(self._graph[0], nodes)
        else:
            self._graph.extend(nodes)

    def _new_name(self, part: str | None) -> str:
        wanted = f"{self._weight.name}/{part}" if part else f"u{len(self._taken):x}"
        return claim_name(wanted, self._taken)
