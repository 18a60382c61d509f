"""The nodes that store a weight in each codec. Their last one gives it under its old name.

Every runtime folds a Cast and a Mul of constants as it loads. ONNX Runtime does not fold a
DequantizeLinear, and may run the layer after it on 8-bit activations, so that is only read.
"""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from graphhalf.core.plan import Choice
from graphhalf.core.weight import Weight
from graphhalf.onnx.values import add_constant, remove_if_unread, stored_tensor
from graphhalf.precision.codecs import FLOAT16, FLOAT32, UINT8, Codec
from graphhalf.precision.floats import Array, Floats
from graphhalf.support.text import claim_name

STORABLE = (FLOAT32, FLOAT16, UINT8)
_FLOAT = ir.DataType.FLOAT.value
_NODE_BYTES = 80


class Stored(NamedTuple):
    codec: Codec
    codes: ir.TensorProtocol
    steps: Array | None = None
    """They broadcast against the codes."""

    def decoded(self) -> Floats:
        values = self.codes.numpy().astype(np.float32, copy=False)
        return values if self.steps is None else values * self.steps


def overhead(weight: Weight, codec: Codec) -> int:
    node = _NODE_BYTES + 3 * len(weight.name.encode())
    return 3 * node + 4 * weight.layout.channels if codec.has_levels else node


def store(model: ir.Model, value: ir.Value, choice: Choice, taken: set[str]) -> None:
    """`value` gives the weight in `model`, and `taken` holds the names of all its values."""
    graph, name, codec, nodes = value.graph, value.name, choice.codec, list[ir.Node]()
    assert graph is not None and name

    def constant(part: str, tensor: ir.TensorProtocol) -> ir.Value:
        new = ir.Value(name=claim_name(f"{name}/{part}", taken), const_value=tensor)
        return add_constant(model, graph, new, nodes)

    def computed(op: str, *sources: ir.Value, **settings: int) -> ir.Value:
        nodes.append(ir.node(op, sources, settings, name=""))
        return nodes[-1].outputs[0]

    def floats() -> ir.TensorProtocol:
        codes = choice.encoded().codes
        return ir.Tensor(codes.view(np.float16) if codec is FLOAT16 else codes)

    if codec.has_levels:
        codes, grid = choice.encoded()
        assert grid
        levels = computed("Cast", constant("int8", ir.tensor(codes.astype(np.int8))), to=_FLOAT)
        levels.name = claim_name(f"{name}/levels", taken)
        new = computed("Mul", levels, constant("scales", ir.tensor(grid.steps)))
    else:  # encoded only as it is written, so that one weight is in memory at a time
        dtype = ir.DataType.FLOAT16 if codec is FLOAT16 else ir.DataType.FLOAT
        new = constant(codec.name, ir.LazyTensor(floats, dtype, ir.Shape(choice.weight.shape)))
        new = new if codec is FLOAT32 else computed("Cast", new, to=_FLOAT)
    if len(graph):
        graph.insert_before(graph[0], nodes)
    else:
        graph.extend(nodes)
    if value.is_graph_output():
        new.type, new.shape = value.type, value.shape
    value.replace_all_uses_with(new, replace_graph_outputs=True)
    remove_if_unread(value)
    new.name = name


def stored_form(value: ir.Value) -> Stored | None:
    """How the value is stored, if it is a float32 constant or a decoded one."""
    if (tensor := stored_tensor(value)) is not None:
        return Stored(FLOAT32, tensor) if tensor.dtype == ir.DataType.FLOAT else None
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
