"""The weights of an ONNX model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx_ir as ir

from graphhalf.core.dataflow import Dataflow, Operation
from graphhalf.core.weight import LayerInput, Role, Weight
from graphhalf.errors import InputError, reraised_as
from graphhalf.onnx.dataflow import dataflow_of
from graphhalf.onnx.storage.form import Stored
from graphhalf.onnx.storage.forms import FORM_OF_CODEC, read_stored
from graphhalf.onnx.tensors import byte_chunks, float_chunks
from graphhalf.onnx.uses import Use, requirements_of, uses_of
from graphhalf.onnx.values import values_of
from graphhalf.precision.codecs import CODECS, FLOAT16, FLOAT32, Codec, Rounding
from graphhalf.precision.floats import Floats
from graphhalf.precision.guard import PrecisionRequirement, in_chunks
from graphhalf.precision.layout import KernelLayout
from graphhalf.support.text import claim_name

_BARRED = {
    codec: f"{name} is for TensorFlow only"
    for name, codec in CODECS.items()
    if codec not in FORM_OF_CODEC
}


@dataclass(frozen=True, eq=False, kw_only=True)
class OnnxWeight(Weight):
    """A weight of an ONNX model, with how it is stored and the ops that use it."""

    model: ir.Model
    value: ir.Value
    stored: Stored
    uses: list[Use]
    flow: Dataflow

    def chunks(self) -> Iterable[Floats]:
        if self.stored_as is FLOAT32:
            return float_chunks(self.stored.codes)
        if self.stored_as is FLOAT16:
            halves = (np.frombuffer(chunk, "<u2") for chunk in byte_chunks(self.stored.codes))
            return map(FLOAT16.widen, halves)
        return in_chunks(self.values())()

    def values(self) -> Floats:
        with reraised_as(InputError, f"{self.name} is damaged: {{}}. Export the model again."):
            return self.stored.decoded().reshape(self.shape)

    def overhead(self, codec: Codec) -> int:
        return FORM_OF_CODEC[codec].overhead(self, codec)

    def rounding(self) -> Rounding:
        return Rounding(self.layout, per_channel=True)

    def requirements(self) -> Iterable[PrecisionRequirement]:
        """Yields what the nodes that read the weight need of its precision."""
        return self._requirements

    def dataflow(self) -> Dataflow:
        return self.flow

    def operation(self) -> Operation:
        return self.flow.operations[self.value]

    @property
    def is_table(self) -> bool:
        return any(use.node.op_type.startswith("Gather") for use in self.uses)

    def layer_inputs(self) -> tuple[LayerInput, ...]:
        uses = [use for use in self.uses if use.is_kernel]
        is_plain = all(_is_plain_layer(use, self.model.graph) for use in uses)
        if not is_plain or len({_layout(use, self.shape) for use in uses}) != 1:
            return ()
        data = ((node.inputs[0], node.op_type == "Conv") for node, _, _ in uses)
        return tuple(LayerInput(value.name, first) for value, first in data if value and value.name)

    @cached_property
    def _requirements(self) -> list[PrecisionRequirement]:
        return list(dict.fromkeys(requirements_of(self.model, self.uses)))


def find_weights(model: ir.Model) -> Iterator[OnnxWeight]:
    """Yields the weights, however they are stored. A repeated name is given a number."""
    stored_values = {value: found for value in values_of(model) if (found := read_stored(value))}
    decoders = (node for value in stored_values if (node := value.producer()))
    parts, names = {value for node in decoders for value in node.inputs}, set[str]()
    parts.update(part for stored in stored_values.values() for part in stored.parts)
    dataflow = dataflow_of(model)
    for value, stored in stored_values.items():
        if value not in parts and stored.codes.size > 1:
            shape, uses = tuple(stored.codes.shape.numpy()), uses_of(model, value)
            kernels = [use for use in uses if use.is_kernel]
            ops = sorted({use.node.op_type for use in uses})
            yield OnnxWeight(
                name=claim_name(value.name or "", names),
                layout=_layout(kernels[0], shape) if kernels else KernelLayout(shape),
                stored_bytes=stored.codec.size(stored.codes.size),
                stored_as=stored.codec,
                role=_role(value, uses),
                ops=tuple(dict.fromkeys([*(use.node.op_type for use in kernels), *ops])),
                barred=_BARRED,
                model=model,
                value=value,
                stored=stored,
                uses=uses,
                flow=dataflow,
            )


def _role(value: ir.Value, uses: list[Use]) -> Role:
    if any(use.is_kernel for use in uses):
        return "kernel"
    return "other" if uses or value.is_graph_output() else "unused"


def _is_plain_layer(use: Use, main: ir.Graph) -> bool:
    node = use.node
    return (
        node.op_type in ("Conv", "Gemm", "MatMul")
        and (use.position, use.is_moved) == (1, False)
        and node.graph is main
        and set(node.attributes.get_ints("dilations", ())) <= {1}
        and not node.attributes.get_int("transA", 0)
    )


def _layout(use: Use, shape: tuple[int, ...]) -> KernelLayout:
    node, position, is_moved = use
    last, window = len(shape) - 1, tuple(range(2, len(shape)))
    if last < 1:
        return KernelLayout(shape)
    if is_moved:  # then it is stored as PyTorch does, with the channels first
        return KernelLayout(shape, (next((n for n, size in enumerate(shape) if size > 1), 0),))
    if node.op_type in ("Conv", "ConvTranspose"):
        return KernelLayout(shape, (0 if node.op_type == "Conv" else 1,), window)
    if node.op_type == "Gather":
        return KernelLayout(shape, (0,))
    is_transposed = node.attributes.get_int("transB" if position else "transA", 0)
    by_rows = bool(is_transposed) == bool(position) or node.op_type in ("GRU", "LSTM", "RNN")
    return KernelLayout(shape, (last - 1 if by_rows else last,))
