"""An ONNX file as a model."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property

import onnx
import onnx_ir as ir

from graphhalf.core.model import Built
from graphhalf.core.plan import Plan
from graphhalf.core.running import FileKind, Loading, Probe
from graphhalf.core.signature import Signature
from graphhalf.core.weight import Weight
from graphhalf.onnx.ends import with_inner_layers
from graphhalf.onnx.opencv.support import support_of
from graphhalf.onnx.probe import OnnxProbe
from graphhalf.onnx.storage import store
from graphhalf.onnx.values import graphs_of, value_names, values_of
from graphhalf.onnx.weights import OnnxWeight, find_weights
from graphhalf.onnx.writing import Serialized
from graphhalf.precision.codecs import FLOAT32

ONNX_FILE = FileKind(".onnx", "onnxruntime", "readNetFromONNX")


class OnnxModel:
    fixed_overhead = 0

    def __init__(
        self,
        model: ir.Model,
        signature: Signature | None = None,
        channels_first: Collection[str] = (),
    ) -> None:
        """`channels_first` are the inputs that are NHWC in the model that it was made from."""
        self.model, self.signature, self.channels_first = model, signature, channels_first
        self.remedy: str | None = None
        """What to change in the model that it was made from, if OpenCV cannot run it."""
        self.loading = Loading(ONNX_FILE, channels_first.__contains__, with_inner_layers)

    @cached_property
    def weights(self) -> Sequence[OnnxWeight]:
        return [weight for weight in find_weights(self.model) if weight.stored_as is FLOAT32]

    @cached_property
    def narrow_weights(self) -> Sequence[Weight]:
        return [weight for weight in find_weights(self.model) if weight.stored_as is not FLOAT32]

    @property
    def op_counts(self) -> Counter[str]:
        return Counter(node.op_type for graph in graphs_of(self.model) for node in graph)

    @property
    def known_ops(self) -> set[str]:
        return {*self.op_counts, *(schema.name for schema in onnx.defs.get_all_schemas())}

    def probe(self, weights: Sequence[Weight]) -> Probe:
        own = [weight for weight in weights if isinstance(weight, OnnxWeight)]
        return OnnxProbe(self.model, self.loading.takes_channels_first, own)

    def size_with(self, plan: Plan) -> int:
        return Serialized(self._carry_out(plan)).size

    def build(self, plan: Plan) -> Built:
        data = Serialized(model := self._carry_out(plan))
        support = replace(support_of(model, self.channels_first), remedy=self.remedy)
        return Built(plan, data.size, data.write, self.loading, support)

    def _carry_out(self, plan: Plan) -> ir.Model:
        model, taken = self.model.clone(), value_names(self.model)
        twins = dict(zip(values_of(self.model), values_of(model), strict=True))
        for choice in (choice for choice in reversed(plan) if choice.is_change):
            assert isinstance(choice.weight, OnnxWeight)
            store(model, twins[choice.weight.value], choice, taken)
        return model
