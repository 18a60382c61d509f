"""An ONNX model in ONNX Runtime, with weights that can be swapped."""

from collections.abc import Callable, Collection, Mapping, Sequence

import onnx

from graphhalf.core.running import Feed
from graphhalf.core.weight import Weight
from graphhalf.precision.floats import Array, Floats
from graphhalf.runtimes.onnxruntime import Session


class OnnxProbe:
    """An initializer that is also listed as an input can be fed."""

    def __init__(
        self, model: bytes, is_transposed: Callable[[str], bool], weights: Sequence[Weight]
    ) -> None:
        self._model, self._is_transposed = model, is_transposed
        self._weights = {weight.name: weight.shape for weight in weights}
        self._sessions: dict[tuple[str, ...], Session] = {}

    def run(
        self, feeds: Sequence[Feed], tensors: Sequence[str], weights: Mapping[str, Floats]
    ) -> list[list[Array]]:
        if tuple(tensors) not in self._sessions:
            self._sessions = {tuple(tensors): self._load(tensors)}
        session = self._sessions[tuple(tensors)]
        return [session.run({**feed, **weights}, tensors) for feed in feeds]

    def needed_by(self, outputs: Sequence[str], fed: Collection[str]) -> set[str]:
        return set(self._weights)  # the conversion keeps only what the outputs need

    def _load(self, tensors: Sequence[str]) -> Session:
        model = onnx.ModelProto.FromString(self._model)
        model.graph.input.extend(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in self._weights.items()
        )
        declared = {output.name for output in model.graph.output}
        for name in dict.fromkeys(tensors).keys() - declared:
            model.graph.output.add(name=name)
        return Session(model.SerializeToString(), self._is_transposed)
