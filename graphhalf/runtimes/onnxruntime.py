"""Running an ONNX model in ONNX Runtime."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphhalf.core.running import Feed, ModelFile, Run, as_run_error, by_output, channels_first
from graphhalf.core.weight import Weight
from graphhalf.precision.floats import Array, Floats
from graphhalf.support.optional import require

_FATAL_ONLY = 4


class OnnxRuntime:
    def run(self, model: ModelFile, feeds: Sequence[Feed], outputs: Sequence[str]) -> Run:
        session = _Session(model.path.read_bytes(), model.channels_first)
        runs = [session.run(feed, outputs) for feed in feeds]
        return Run(require("onnxruntime").__version__, by_output(outputs, runs))


class OnnxProbe:
    """An initializer that is also listed as an input can be fed."""

    def __init__(self, model: Any, transposed: frozenset[str], weights: Sequence[Weight]) -> None:
        self._model, self._transposed = model, transposed
        self._weights = {weight.name: weight.shape for weight in weights}
        self._sessions: dict[tuple[str, ...], _Session] = {}

    def run(
        self, feeds: Sequence[Feed], tensors: Sequence[str], weights: Mapping[str, Floats]
    ) -> list[list[Array]]:
        if tuple(tensors) not in self._sessions:
            self._sessions = {tuple(tensors): self._load(tensors)}
        session = self._sessions[tuple(tensors)]
        return [session.run({**feed, **weights}, tensors) for feed in feeds]

    def needed_by(self, outputs: Sequence[str]) -> set[str]:
        return set(self._weights)  # the conversion keeps only what the outputs need

    def _load(self, tensors: Sequence[str]) -> "_Session":
        onnx = require("onnx")
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        model.graph.input.extend(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in self._weights.items()
        )
        declared = {output.name for output in model.graph.output}
        for name in dict.fromkeys(tensors).keys() - declared:
            model.graph.output.add(name=name)
        return _Session(model.SerializeToString(), self._transposed)


class _Session:
    def __init__(self, serialized: bytes, transposed: frozenset[str]) -> None:
        runtime = require("onnxruntime", "Running an ONNX model")
        options = runtime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        # Higher levels may run an 8-bit MatMul with 8-bit activations, which is another model.
        options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        self._transposed = transposed
        with as_run_error():
            self._session = runtime.InferenceSession(serialized, options, ["CPUExecutionProvider"])

    def run(self, feed: Feed, tensors: Sequence[str]) -> list[Array]:
        values = {
            name: channels_first(value) if name in self._transposed else value
            for name, value in feed.items()
        }
        with as_run_error():
            return [np.asarray(result) for result in self._session.run(list(tensors), values)]
