"""ONNX's own inference of types and shapes, for one node at a time."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import onnx
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.evaluation import node_message
from graphhalf.onnx.opencv.analysis.sizes import Entry, OpenSize
from graphhalf.precision.floats import Array


class TensorType(NamedTuple):
    """The type and the shape of a tensor. Either is None if it is unknown."""

    dtype: ir.DataType | None = None
    shape: tuple[Entry, ...] | None = None


class NodeInference:
    """Infers the outputs of nodes, and remembers the answer for nodes that are alike."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, list[TensorType]] = {}

    def outputs(
        self, node: ir.Node, types: Sequence[TensorType], data: Sequence[Array | None], opset: int
    ) -> list[TensorType]:
        """Returns a type for each output, given those of the inputs and any values they hold."""
        key = (
            (node.op_type, opset, *(bool(value.name) for value in node.outputs)),
            *((name, repr(each.value)) for name, each in node.attributes.items()),
            *types,
            *(None if values is None else values.tobytes() for values in data),
        )
        if key not in self._answers:
            self._answers[key] = _infer(node, types, data, opset)
        return self._answers[key]


def type_message(tensor: TensorType) -> onnx.TypeProto:
    """Returns the type as a message, in which each open size has a name of its own."""
    sizes = [repr(x) if isinstance(x, OpenSize) else x for x in tensor.shape or ()]
    shape = None if tensor.shape is None else sizes
    return onnx.helper.make_tensor_type_proto(tensor.dtype or 0, shape)


def _infer(
    node: ir.Node, types: Sequence[TensorType], data: Sequence[Array | None], opset: int
) -> list[TensorType]:
    named = {repr(size): size for each in types for size in each.shape or ()}
    try:
        results = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, opset),
            node_message(node),
            {"": onnx.TypeProto()} | {f"i{n}": type_message(x) for n, x in enumerate(types)},
            {f"i{n}": onnx.numpy_helper.from_array(x) for n, x in enumerate(data) if x is not None},
            opset_imports=[onnx.helper.make_opsetid("", opset)],
        )
    except Exception:  # it raises many kinds for a node that it does not understand
        results = {}
    outputs = []
    for n in range(len(node.outputs)):
        tensor = results.get(f"o{n}", onnx.TypeProto()).tensor_type
        shape = tuple(
            size.dim_value if size.HasField("dim_value") else named.get(size.dim_param)
            for size in tensor.shape.dim
        )
        dtype = ir.DataType(tensor.elem_type) if tensor.elem_type else None
        outputs.append(TensorType(dtype, shape if tensor.HasField("shape") else None))
    return outputs
