"""The weights of an ONNX model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import onnx_ir as ir

from graphhalf.core.weight import LayerInput, Weight
from graphhalf.onnx.storage import FORMS, decoded_tensor
from graphhalf.precision.codecs import CODECS, FLOAT32, Codec, Rounding
from graphhalf.precision.floats import Floats
from graphhalf.precision.guard import in_chunks
from graphhalf.precision.layout import KernelLayout

KERNEL_POSITIONS = {
    **dict.fromkeys(("Conv", "ConvTranspose"), (1,)),
    **dict.fromkeys(("Einsum", "Gemm", "MatMul"), (0, 1)),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), (1, 2)),
    "Gather": (0,),
}
_BARRED = {
    codec: f"{name} is for TensorFlow only"
    for name, codec in CODECS.items()
    if codec not in (FLOAT32, *FORMS)
}


@dataclass(frozen=True, eq=False, kw_only=True)
class OnnxWeight(Weight):
    value: ir.Value

    def chunks(self) -> Iterable[Floats]:
        return in_chunks(decoded_tensor(self.value))()

    def overhead(self, codec: Codec) -> int:
        return FORMS[codec].overhead(self)

    def rounding(self) -> Rounding:
        return Rounding(self.layout, per_channel=True)

    def layer_inputs(self) -> tuple[LayerInput, ...]:
        uses = kernel_uses(self.value)
        is_plain = all(_is_plain_layer(*use, self.value.graph) for use in uses)
        if not is_plain or len({_layout(*use, self.shape) for use in uses}) != 1:
            return ()
        data = ((node.inputs[0], node.op_type == "Conv") for node, _ in uses)
        return tuple(LayerInput(value.name, first) for value, first in data if value and value.name)


def find_weights(graph: ir.Graph) -> Iterator[OnnxWeight]:
    for name, value in graph.initializers.items():
        tensor = value.const_value
        if tensor is not None and tensor.dtype == ir.DataType.FLOAT and tensor.size > 1:
            shape, uses = tuple(tensor.shape.numpy()), kernel_uses(value)
            yield OnnxWeight(
                name=name,
                layout=_layout(*uses[0], shape) if uses else KernelLayout(shape),
                stored_bytes=tensor.nbytes,
                role="kernel" if uses else "other",
                ops=tuple(sorted({node.op_type for node in value.consumers()})),
                barred=_BARRED,
                value=value,
            )


def find_narrow_weights(graph: ir.Graph) -> Iterator[OnnxWeight]:
    for node in graph:
        for codec, form in FORMS.items():
            if (codes := form.codes_of(node)) is not None:
                yield OnnxWeight(
                    name=node.outputs[0].name or "",
                    layout=KernelLayout(tuple(codes.shape.numpy())),
                    stored_bytes=codes.nbytes,
                    stored_as=codec,
                    value=node.outputs[0],
                )


def kernel_uses(value: ir.Value) -> list[tuple[ir.Node, int]]:
    return [(n, place) for n, place in value.uses() if place in KERNEL_POSITIONS.get(n.op_type, ())]


def _is_plain_layer(node: ir.Node, position: int, main: object) -> bool:
    return (
        node.op_type in ("Conv", "Gemm", "MatMul")
        and position == 1
        and node.graph is main
        and set(node.attributes.get_ints("dilations", ())) <= {1}
        and not node.attributes.get_int("transA", 0)
    )


def _layout(node: ir.Node, position: int, shape: tuple[int, ...]) -> KernelLayout:
    last, window = len(shape) - 1, tuple(range(2, len(shape)))
    if last < 1:
        return KernelLayout(shape)
    if node.op_type in ("Conv", "ConvTranspose"):
        return KernelLayout(shape, (0 if node.op_type == "Conv" else 1,), window)
    if node.op_type == "Gather":
        return KernelLayout(shape, (0,))
    is_transposed = node.attributes.get_int("transB" if position else "transA", 0)
    by_rows = bool(is_transposed) == bool(position) or node.op_type in ("GRU", "LSTM", "RNN")
    return KernelLayout(shape, (last - 1 if by_rows else last,))
