"""An ONNX file as a model."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import BinaryIO

import onnx_ir as ir

from graphhalf.core.model import Built
from graphhalf.core.plan import Plan
from graphhalf.core.running import FileKind, Loading, Probe
from graphhalf.core.signature import Signature
from graphhalf.core.weight import Weight
from graphhalf.onnx.opencv.support import support_of
from graphhalf.onnx.probe import OnnxProbe
from graphhalf.onnx.reading import serialized, value_names, with_inner_layers
from graphhalf.onnx.storage import FORMS
from graphhalf.onnx.weights import OnnxWeight, find_narrow_weights, find_weights
from graphhalf.support.progress import Progress
from graphhalf.support.text import claim_name

ONNX_FILE = FileKind(".onnx", "onnxruntime", "readNetFromONNX")
CHANNELS_FIRST_KEY = "graphhalf.channels_first"


class OnnxModel:
    fixed_overhead = 0

    def __init__(self, model: ir.Model, signature: Signature | None = None) -> None:
        self.model, self.signature = model, signature
        self.channels_first = json.loads(model.metadata_props.get(CHANNELS_FIRST_KEY, "[]"))
        """The inputs that are NCHW here, and NHWC in the model that it was made from."""
        self.remedy: str | None = None
        """What to change in the model that it was made from, if OpenCV cannot run it."""
        self.loading = Loading(ONNX_FILE, self.channels_first.__contains__, with_inner_layers)

    @cached_property
    def weights(self) -> Sequence[OnnxWeight]:
        return list(find_weights(self.model.graph))

    @cached_property
    def narrow_weights(self) -> Sequence[Weight]:
        return list(find_narrow_weights(self.model.graph))

    def probe(self, weights: Sequence[Weight]) -> Probe:
        return OnnxProbe(serialized(self.model), self.loading.takes_channels_first, weights)

    def build(self, plan: Plan) -> Built:
        model, taken = self.model.clone(), value_names(self.model)
        graph, first = model.graph, model.graph[0]
        for choice in (choice for choice in plan if choice.is_change):
            name, decoder = choice.weight.name, FORMS[choice.codec].decoder(choice.encoded())
            for part in filter(None, decoder.inputs):
                part.name = claim_name(f"{name}/{part.name}", taken)
                graph.register_initializer(part)
            decoder.outputs[0].name = name
            graph.initializers.pop(name).replace_all_uses_with(decoder.outputs[0], True)
            graph.insert_before(first, decoder)
        data = serialized(model)

        def write(stream: BinaryIO, progress: Progress) -> None:
            stream.write(data)

        support = replace(support_of(model, self.channels_first), remedy=self.remedy)
        return Built(plan, len(data), write, self.loading, support)
