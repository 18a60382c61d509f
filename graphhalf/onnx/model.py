"""An ONNX model as the target: a plan becomes Cast and DequantizeLinear nodes.

tf2onnx would widen narrow weights again, so the conversion comes first and the plan after it.
"""

from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np

from graphhalf.core.model import Built
from graphhalf.core.plan import Choice, Plan
from graphhalf.core.running import Probe
from graphhalf.core.signature import Signature
from graphhalf.core.weight import Weight
from graphhalf.export.canonical import free_name, value_names
from graphhalf.export.conversion import convert
from graphhalf.graphdef.scopes import Scope
from graphhalf.onnx.reading import OnnxFile
from graphhalf.onnx.weights import name_weights
from graphhalf.precision.floats import Array, narrow
from graphhalf.runtimes.onnxruntime import OnnxProbe
from graphhalf.support.optional import require
from graphhalf.support.progress import Progress


class OnnxTarget:
    fixed_overhead = 0

    def __init__(self, scopes: dict[str, Scope], signature: Signature) -> None:
        self.signature = signature
        self._model = convert(scopes[""], signature)
        self._channels_first = OnnxFile("", self._model).channels_first
        self.weights = name_weights(self._model.graph, scopes)

    def probe(self, weights: Sequence[Weight]) -> Probe:
        return OnnxProbe(self._model, self._channels_first, weights)

    def build(self, plan: Plan) -> Built:
        model = type(self._model)()
        model.CopyFrom(self._model)
        graph, taken = model.graph, value_names(model.graph)
        narrowed = {choice.weight.name: choice for choice in plan if choice.storage != "float32"}
        layers = list(graph.node)
        kept = [tensor for tensor in graph.initializer if tensor.name not in narrowed]
        del graph.node[:], graph.initializer[:]
        graph.initializer.extend(kept)
        for choice in narrowed.values():
            _add_decoder(graph, choice, taken)
        graph.node.extend(layers)
        data = model.SerializeToString(deterministic=True)

        def write(stream: BinaryIO, progress: Progress) -> None:
            stream.write(data)

        images = sorted(self._channels_first)
        notes = [f"The input {name} takes NCHW, as blobFromImage gives it." for name in images]
        return Built(plan, len(data), write, notes=(*notes,), channels_first=self._channels_first)


def _add_decoder(graph: Any, choice: Choice, taken: set[str]) -> None:
    """The node gives the weight under its old name, so that nothing else has to change."""
    onnx, weight, values = require("onnx"), choice.weight, choice.weight.values()
    stored: dict[str, Array]
    if choice.storage == "uint8":
        grid = weight.grid(values)
        axes = weight.layout.channel_axes
        steps = grid.steps.reshape(-1 if axes else ())
        stored = {
            "int8": choice.levels(values, grid).astype(np.int8),
            "scales": steps,
            "zeros": np.zeros(steps.shape, np.int8),
        }
        op, attributes = "DequantizeLinear", {"axis": axes[0]} if axes else {}
    else:
        stored = {"float16": narrow(values, "float16").view(np.float16)}
        op, attributes = "Cast", {"to": onnx.TensorProto.FLOAT}

    names = [free_name(f"{weight.name}/{part}", taken) for part in stored]
    graph.initializer.extend(map(onnx.numpy_helper.from_array, stored.values(), names))
    graph.node.append(onnx.helper.make_node(op, names, [weight.name], **attributes))
