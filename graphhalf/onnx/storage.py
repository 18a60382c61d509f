"""The nodes that store a weight in each codec. Their last one gives it under its old name.

Every runtime folds a Cast and a Mul of constants as it loads. ONNX Runtime does not fold a
DequantizeLinear, and may run the layer after it on 8-bit activations, so that is only read.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from graphhalf.core.plan import Choice
from graphhalf.core.weight import Weight
from graphhalf.onnx.decoding import Decoders
from graphhalf.onnx.packing import Unpacking, packing_overhead, unpacked
from graphhalf.onnx.values import stored_tensor
from graphhalf.precision.codecs import FLOAT16, FLOAT32, PACKED, UINT8, Codec, PackedCodec
from graphhalf.precision.floats import Array, Floats

STORABLE = (FLOAT32, FLOAT16, UINT8, *PACKED.values())
_NODE_BYTES = 80


class Stored(NamedTuple):
    codec: Codec
    codes: ir.TensorProtocol
    steps: Array | None = None
    """They broadcast against the codes."""
    parts: Sequence[ir.Value] = ()
    """Those that it is computed from, beyond the inputs of its last node."""

    def decoded(self) -> Floats:
        values = self.codes.numpy().astype(np.float32, copy=False)
        return values if self.steps is None else values * self.steps


def overhead(weight: Weight, codec: Codec) -> int:
    if isinstance(codec, PackedCodec):
        return packing_overhead(codec, weight.name, weight.layout)
    node = _NODE_BYTES + 3 * len(weight.name.encode())
    return 3 * node + 4 * weight.layout.channels if codec.has_levels else node


def store(nodes: Decoders, value: ir.Value, choice: Choice) -> None:
    """`value` gives the weight. It is encoded only as it is written, one weight at a time."""
    codec, shape = choice.codec, ir.Shape(choice.weight.shape)

    def codes(part: str, dtype: ir.DataType) -> ir.Value:
        def encode() -> ir.TensorProtocol:
            raw = choice.encoded().codes
            return ir.Tensor(raw.astype(np.int8) if codec.has_levels else raw.view(dtype.numpy()))

        return nodes.stored(part, ir.LazyTensor(encode, dtype, shape))

    nodes.begin(value)
    if isinstance(codec, PackedCodec):
        decoded = unpacked(nodes, choice, codec)
    elif codec is UINT8:
        steps = UINT8.grid(choice.weight.values(), choice.rounding()).steps
        levels = nodes.as_floats(codes("int8", ir.DataType.INT8), "levels")
        decoded = nodes.computed("Mul", levels, nodes.stored("scales", ir.tensor(steps)))
    elif codec is FLOAT16:
        decoded = nodes.as_floats(codes(codec.name, ir.DataType.FLOAT16))
    else:
        decoded = codes(codec.name, ir.DataType.FLOAT)
    nodes.finish(decoded)


def stored_form(value: ir.Value) -> Stored | None:
    """How the value is stored, if it is a float32 constant or a decoded one."""
    if (tensor := stored_tensor(value)) is not None:
        return Stored(FLOAT32, tensor) if tensor.dtype == ir.DataType.FLOAT else None
    if found := Unpacking.of(value):
        size, count = sum(plane.size for plane in found.planes), math.prod(found.shape)
        codec = next((each for each in PACKED.values() if each.size(count) == size), None)
        values = ir.LazyTensor(
            lambda: ir.Tensor(found.values()), ir.DataType.FLOAT, ir.Shape(found.shape)
        )
        return Stored(codec, values, parts=found.parts[1:]) if codec else None
    if (node := value.producer()) is None or node.domain:
        return None
    if codes := _cast_up(value, ir.DataType.FLOAT16):
        return Stored(FLOAT16, codes)
    codes, steps, *zeros = [*map(stored_tensor, node.inputs), None, None]
    if steps is None or steps.dtype != ir.DataType.FLOAT:
        return None
    if node.op_type == "Mul" and (levels := _cast_up(node.inputs[0], ir.DataType.INT8)):
        is_per_channel = len(steps.shape) <= len(levels.shape) and steps.size < levels.size
        return Stored(UINT8, levels, steps.numpy()) if is_per_channel else None
    if node.op_type != "DequantizeLinear" or codes is None or codes.dtype != ir.DataType.INT8:
        return None
    if "block_size" in node.attributes or (zeros[0] is not None and zeros[0].numpy().any()):
        return None
    rank, axis = max(len(codes.shape), 1), node.attributes.get_int("axis", 1) or 0
    return Stored(UINT8, codes, steps.numpy().reshape(-1, *[1] * (rank - 1 - axis % rank)))


def _cast_up(value: ir.Value | None, dtype: ir.DataType) -> ir.TensorProtocol | None:
    node = value.producer() if value else None
    if not node or node.op_type != "Cast" or node.attributes.get_int("to") != ir.DataType.FLOAT:
        return None
    tensor = stored_tensor(node.inputs[0]) if node.inputs else None
    return tensor if tensor is not None and tensor.dtype == dtype else None
