"""Floats: a float32 constant, or a float16 constant behind a Cast."""

import onnx_ir as ir

from graphhalf.core.plan import Choice
from graphhalf.core.weight import Weight
from graphhalf.onnx.storage.decoders import Decoders
from graphhalf.onnx.storage.form import StorageForm, Stored, cast_source, node_bytes
from graphhalf.onnx.tensors import StreamedTensor
from graphhalf.onnx.values import stored_tensor
from graphhalf.precision.codecs import FLOAT16, FLOAT32, Codec


class FloatForm(StorageForm):
    """Stores a weight as float32 or float16."""

    codecs = (FLOAT32, FLOAT16)

    def overhead(self, weight: Weight, codec: Codec) -> int:
        return 0 if codec is FLOAT32 else node_bytes(weight)

    def write(self, nodes: Decoders, choice: Choice) -> ir.Value:
        weight = choice.weight
        if choice.codec is FLOAT32:
            values = StreamedTensor(weight.chunks, ir.DataType.FLOAT, weight.shape)
            return nodes.stored(FLOAT32.name, values)
        halves = StreamedTensor(
            lambda: map(FLOAT16.narrow, weight.chunks()), ir.DataType.FLOAT16, weight.shape
        )
        return nodes.as_floats(nodes.stored(FLOAT16.name, halves))

    def read(self, value: ir.Value) -> Stored | None:
        if (tensor := stored_tensor(value)) is not None:
            return Stored(FLOAT32, tensor) if tensor.dtype == ir.DataType.FLOAT else None
        codes = cast_source(value, ir.DataType.FLOAT16)
        return None if codes is None else Stored(FLOAT16, codes)
