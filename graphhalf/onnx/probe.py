"""An ONNX model in ONNX Runtime, with weights that can be swapped."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from graphhalf.core.running import Feed
from graphhalf.errors import RunError, reraised_as
from graphhalf.onnx.signature import needed_for
from graphhalf.onnx.stages import Stage, StagedSession, split_into_stages
from graphhalf.onnx.values import remove_if_unread, stored_tensor, value_names, values_of
from graphhalf.onnx.weights import OnnxWeight
from graphhalf.precision.floats import Array, Floats
from graphhalf.support.text import claim_name

_FEWEST_VALUES_FOR_STAGES = 2**20  # a smaller model runs too quickly to gain from them


class OnnxProbe:
    """Each weight becomes an initializer that is also an input, and so can be fed."""

    def __init__(
        self, model: ir.Model, is_transposed: Callable[[str], bool], weights: Sequence[OnnxWeight]
    ) -> None:
        with reraised_as(RunError, "The model's functions cannot be inlined: {}"):
            InlinePass()(model := model.clone())
        model.ir_version = max(model.ir_version, 4)
        self._model, self._is_transposed = model, is_transposed
        self._sessions: dict[tuple[str, ...], StagedSession] = {}
        self._is_large = sum(weight.count for weight in weights) >= _FEWEST_VALUES_FOR_STAGES

        self._inputs, taken = dict[str, ir.Value](), value_names(model)
        places = [(id(stored_tensor(value)), value) for value in values_of(model)]
        by_tensor = {}  # a clone shares the tensors, and so does an inlined call
        for weight in weights:
            if weight.is_input_default:
                self._inputs[weight.name] = model.graph.initializers[weight.value.name or ""]
                continue
            fed = ir.val(claim_name("swapped", taken), ir.DataType.FLOAT, weight.shape)
            fed.const_value = weight.stored.codes
            model.graph.register_initializer(fed)
            model.graph.inputs.append(fed)
            self._inputs[weight.name] = by_tensor[id(weight.stored.codes)] = fed
        for tensor, value in places:
            if tensor in by_tensor and not value.is_graph_output():
                value.replace_all_uses_with(by_tensor[tensor])
                remove_if_unread(value)

    def run(
        self, feeds: Sequence[Feed], tensors: Sequence[str], weights: Mapping[str, Floats]
    ) -> Iterator[list[Array]]:
        if tuple(tensors) not in self._sessions:
            self._sessions.clear()  # first, so that two are never in memory
            self._sessions[tuple(tensors)] = self._session_for(tensors)
        session = self._sessions[tuple(tensors)]
        swapped = {self._inputs[name].name or "": values for name, values in weights.items()}
        return session.run(feeds, tensors, swapped)

    def needed_by(self, outputs: Sequence[str], fed: Collection[str]) -> set[str]:
        needed = needed_for(self._model.graph, outputs)
        return {name for name, value in self._inputs.items() if value in needed}

    def _session_for(self, tensors: Sequence[str]) -> StagedSession:
        graph = (model := self._model.clone()).graph
        values = ir.convenience.create_value_mapping(graph, include_subgraphs=False)
        inner = [values[name] for name in tensors if not values[name].is_graph_output()]
        graph.outputs.extend(inner)
        if not self._is_large:
            return StagedSession([Stage(model, self._is_transposed, ())])
        parts = [] if inner else split_into_stages(model, tensors)
        weights = {value.name or "" for value in self._inputs.values()}
        return StagedSession([Stage(x, self._is_transposed, weights) for x in parts or [model]])
