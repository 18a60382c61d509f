"""The nodes that store a weight in each codec. Their last one gives it under its old name."""

from typing import Protocol

import numpy as np
import onnx_ir as ir

from graphhalf.core.weight import Weight
from graphhalf.precision.codecs import FLOAT16, UINT8, Codec, Encoded
from graphhalf.precision.floats import Array, Floats

_NODE_BYTES = 80


class NodeForm(Protocol):
    def overhead(self, weight: Weight) -> int: ...

    def decoder(self, encoded: Encoded) -> ir.Node:
        """Its inputs are constants, named for their part."""

    def codes_of(self, node: ir.Node) -> ir.TensorProtocol | None:
        """The stored values, if `node` is such a decoder."""

    def decode(self, node: ir.Node, *constants: Array) -> Floats: ...


class _Cast:
    def overhead(self, weight: Weight) -> int:
        return _NODE_BYTES + 3 * len(weight.name.encode())

    def decoder(self, encoded: Encoded) -> ir.Node:
        stored = _constant("float16", encoded.codes.view(np.float16))
        return ir.node("Cast", [stored], {"to": ir.DataType.FLOAT.value}, name="")

    def codes_of(self, node: ir.Node) -> ir.TensorProtocol | None:
        return _codes(node, "Cast", ir.DataType.FLOAT16)

    def decode(self, node: ir.Node, *constants: Array) -> Floats:
        return constants[0].astype(np.float32)


class _DequantizeLinear:
    def overhead(self, weight: Weight) -> int:
        return 3 * _Cast().overhead(weight) + 5 * weight.layout.channels

    def decoder(self, encoded: Encoded) -> ir.Node:
        assert encoded.grid
        axes = encoded.grid.layout.channel_axes
        steps = encoded.grid.steps.reshape(-1 if axes else ())
        stored = [
            _constant("int8", encoded.codes.astype(np.int8)),
            _constant("scales", steps),
            _constant("zeros", np.zeros(steps.shape, np.int8)),
        ]
        return ir.node("DequantizeLinear", stored, {"axis": axes[0]} if axes else {}, name="")

    def codes_of(self, node: ir.Node) -> ir.TensorProtocol | None:
        return _codes(node, "DequantizeLinear", ir.DataType.INT8)

    def decode(self, node: ir.Node, *constants: Array) -> Floats:
        codes, steps = constants[:2]
        axis = node.attributes.get_int("axis", 1) % codes.ndim
        return np.asarray(codes * steps.reshape(-1, *[1] * (codes.ndim - axis - 1)), np.float32)


FORMS: dict[Codec, NodeForm] = {FLOAT16: _Cast(), UINT8: _DequantizeLinear()}


def decoded_tensor(value: ir.Value) -> Floats:
    """Of an initializer, or of a decoder's output."""
    if (node := value.producer()) is None:
        assert value.const_value is not None
        return value.const_value.numpy()
    form = next(form for form in FORMS.values() if form.codes_of(node) is not None)
    return form.decode(node, *map(decoded_tensor, filter(None, node.inputs)))


def _constant(part: str, values: Array) -> ir.Value:
    return ir.Value(name=part, const_value=ir.tensor(values))


def _codes(node: ir.Node, op: str, dtype: ir.DataType) -> ir.TensorProtocol | None:
    tensors = [value.const_value if value else None for value in node.inputs]
    is_decoder = node.op_type == op and tensors and None not in tensors
    return tensors[0] if is_decoder and tensors[0] and tensors[0].dtype == dtype else None
