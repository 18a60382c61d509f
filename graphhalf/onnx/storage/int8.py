"""8 bits: int8 levels, a Cast, and a Mul by one step for each channel.

Every runtime folds a Cast and a Mul of constants as it loads. ONNX Runtime does not fold a
DequantizeLinear, and may run the layer after it on 8-bit activations, so that op is only read.
"""

import numpy as np
import onnx_ir as ir

from graphhalf.core.plan import Choice
from graphhalf.core.weight import Weight
from graphhalf.onnx.storage.decoders import Decoders
from graphhalf.onnx.storage.form import StorageForm, Stored, cast_source, node_bytes
from graphhalf.onnx.values import stored_tensor
from graphhalf.precision.codecs import UINT8, Codec


class Int8Form(StorageForm):
    """Stores a kernel as 8-bit levels."""

    codecs = (UINT8,)

    def overhead(self, weight: Weight, codec: Codec) -> int:
        return 3 * node_bytes(weight) + 4 * weight.layout.channels

    def write(self, nodes: Decoders, choice: Choice) -> ir.Value:
        steps = UINT8.grid(choice.weight.values(), choice.rounding()).steps
        codes = ir.LazyTensor(
            lambda: ir.Tensor(choice.encoded().codes.astype(np.int8)),
            ir.DataType.INT8,
            ir.Shape(choice.weight.shape),
        )
        levels = nodes.as_floats(nodes.stored("int8", codes), "levels")
        return nodes.computed("Mul", levels, nodes.stored("scales", ir.tensor(steps)))

    def read(self, value: ir.Value) -> Stored | None:
        if (node := value.producer()) is None or node.domain:
            return None
        codes, steps, zero_points = [*map(stored_tensor, node.inputs), None, None, None][:3]
        if steps is None or steps.dtype != ir.DataType.FLOAT:
            return None
        if node.op_type == "Mul" and (levels := cast_source(node.inputs[0], ir.DataType.INT8)):
            is_per_channel = len(steps.shape) <= len(levels.shape) and steps.size < levels.size
            return Stored(UINT8, levels, steps.numpy()) if is_per_channel else None
        if node.op_type != "DequantizeLinear" or codes is None or codes.dtype != ir.DataType.INT8:
            return None
        if "block_size" in node.attributes or (zero_points and zero_points.numpy().any()):
            return None
        rank, axis = max(len(codes.shape), 1), node.attributes.get_int("axis", 1) or 0
        return Stored(UINT8, codes, steps.numpy().reshape(-1, *[1] * (rank - 1 - axis % rank)))
