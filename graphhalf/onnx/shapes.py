"""The shapes of an ONNX model's values, for a batch of one."""

from collections.abc import Iterator
from copy import copy
from functools import lru_cache

import onnx
import onnx_ir as ir

from graphhalf.onnx.values import FIRST_WITH_PLAIN_INITIALIZERS
from graphhalf.onnx.writing import to_skeleton

Sizes = tuple[int | None, ...]


def sizes_of(value: ir.Value | None) -> Sizes:
    """Some exporters write an open size as zero, or as -1."""
    shape = value.shape if value else None
    return tuple(size if isinstance(size, int) and size > 0 else None for size in shape or ())


def fed_inputs(graph: ir.Graph) -> list[ir.Value]:
    """Before version 4 of the format, every initializer is listed as an input too."""
    return [value for value in graph.inputs if not value.is_initializer()]


def infer_shapes(model: ir.Model) -> None:
    """Fills in the types and shapes that ONNX can work out in the main graph.

    onnx-ir's own pass would load large Constant nodes, and take quadratic time over initializers.
    """
    for stored in model.graph.initializers.values():
        if (tensor := stored.const_value) is not None:
            stored.type = stored.type or ir.TensorType(tensor.dtype)
            stored.shape = ir.Shape(tensor.shape.numpy()) if stored.shape is None else stored.shape
    proto, _ = to_skeleton(model, stays=_may_hold_sizes)
    proto.ir_version = max(proto.ir_version, FIRST_WITH_PLAIN_INITIALIZERS)
    try:
        graph = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph
    except Exception:  # it raises many kinds for a model that it does not understand
        return
    computed = {value.name: value for value in _computed(model.graph)}
    for described in (*graph.value_info, *graph.output):
        if (value := computed.get(described.name)) is not None:
            type, shape = _type_and_shape(described.type.SerializeToString())
            value.type = copy(type) or value.type
            value.shape = value.shape if shape is None else shape


def _may_hold_sizes(tensor: ir.TensorProtocol) -> bool:
    """ONNX reads the values of every vector of integers that shape arithmetic could use."""
    return len(tensor.shape) < 2 and tensor.dtype in (ir.DataType.INT32, ir.DataType.INT64)


@lru_cache(maxsize=1024)
def _type_and_shape(serialized: bytes) -> tuple[ir.TypeProtocol | None, ir.Shape | None]:
    """Parses a type. It is cached, since a model has few types and onnx-ir is slow."""
    proto = onnx.TypeProto.FromString(serialized)
    try:
        shape = ir.serde.deserialize_type_proto_for_shape(proto)
        return ir.serde.deserialize_type_proto_for_type(proto), shape
    except ir.serde.SerdeError:  # as for a map
        return None, None


def with_inferred_shapes(model: ir.Model) -> ir.Model:
    """A copy, which shares the tensors."""
    model.graph.sort()
    model = model.clone()
    for value in fed_inputs(model.graph):
        if sizes := sizes_of(value):
            value.shape = ir.Shape([sizes[0] or 1, *sizes[1:]])
    for value in _computed(model.graph):
        value.shape = None  # what is declared can be wrong, or hold the open batch
    infer_shapes(model)
    return model


def inferred_shapes(model: ir.Model) -> dict[str, Sizes]:
    """Returns the sizes of each input and computed value of the main graph, by name."""
    graph = with_inferred_shapes(model).graph
    return {value.name or "": sizes_of(value) for value in (*graph.inputs, *_computed(graph))}


def is_map_of(own: Sizes, whole: Sizes) -> bool:
    """Whether it has one channel, for an image of several."""
    return len(own) == len(whole) == 4 and own[1] == 1 != whole[1] and own[2:] == whole[2:]


def _computed(graph: ir.Graph) -> Iterator[ir.Value]:
    return (value for node in graph for value in node.outputs)
