"""Converting between ONNX's protobuf messages and onnx-ir, without losing what onnx-ir lacks.

onnx-ir has no sparse tensors, no map types, and no lists of strings that are not UTF-8. On the way
in, each of those is replaced by a placeholder that onnx-ir does carry, and that holds the original
message as text. On the way out, the originals are put back.
"""

import base64
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import onnx
import onnx_ir as ir
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError, Message

from graphhalf.support.wire import Routes

RAW_DATA, FLOAT_DATA = 9, 4
"""The fields of a TensorProto whose bytes can be streamed."""
ROUTES: Routes = {
    "model": {7: "graph", 25: "function"},
    "graph": {1: "node", 5: "initializer"},
    "function": {7: "node", 11: "attribute"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
}
OMITTED_OUTPUT = "graphhalf.omitted"
"""A name for an output that a node leaves out, which `restore_originals` takes away again."""

_MARK = "graphhalf.placeholder:"
_LONG_NAME_OF_DEFAULT_DOMAIN = "ai.onnx"
_SPARSE_ATTRIBUTES = (onnx.AttributeProto.SPARSE_TENSOR, onnx.AttributeProto.SPARSE_TENSORS)

_Body = onnx.GraphProto | onnx.FunctionProto
_Attributes = list[onnx.AttributeProto]


def parse(data: bytes) -> onnx.ModelProto:
    """Returns the message in these bytes, or raises ValueError."""
    try:
        proto = onnx.ModelProto.FromString(data)
    except DecodeError as error:
        raise ValueError("it does not parse, and may be cut short") from error
    try:
        _strict_model_class().FromString(data)
    except DecodeError as error:
        raise ValueError("a name or a text is not UTF-8") from error
    return proto


def from_message(proto: onnx.ModelProto, take_in: Callable[[onnx.TensorProto], None]) -> ir.Model:
    """Returns the model that the message describes. The message is changed on the way.

    `take_in` gets the values and the indices of each sparse tensor, before those are packed.
    """
    imports = (opset for function in proto.functions for opset in function.opset_import)
    _shorten_default_domain([*proto.opset_import, *imports, *proto.functions])
    for body, attributes in _bodies(proto):
        _shorten_default_domain(body.node)
        for part in _sparse_parts(body, attributes):
            take_in(part)
        for value in _described_values(body):
            if _has_map(value.type):
                opaque = onnx.TypeProto.Opaque(name=_packed(value.type))
                value.type.CopyFrom(onnx.TypeProto(opaque_type=opaque))
        for attribute in filter(_needs_placeholder, attributes):
            if any(field.number in ROUTES["attribute"] for field, _ in attribute.ListFields()):
                raise ValueError(f"the attribute {attribute.name} has two values")
            name, text = attribute.name, _packed(attribute)
            attribute.CopyFrom(onnx.helper.make_attribute(name, "", doc_string=text))
        if isinstance(body, onnx.GraphProto):
            body.initializer.extend(map(_sparse_placeholder, body.sparse_initializer))
    return ir.serde.deserialize_model(proto)


def restore_originals(proto: onnx.ModelProto) -> None:
    """Replaces each placeholder in a message that onnx-ir has written with its original."""
    for body, attributes in _bodies(proto):
        for node in (node for node in body.node if OMITTED_OUTPUT in node.output):
            node.output[:] = ["" if name == OMITTED_OUTPUT else name for name in node.output]
        for value in _described_values(body):
            _restore(value.type, value.type.opaque_type.name)
        for attribute in attributes:
            _restore(attribute, attribute.doc_string)
        if isinstance(body, onnx.GraphProto):
            _restore_sparse_initializers(body)


def has_placeholders(data: bytes) -> bool:
    """Returns False if `restore_originals` has nothing to do in this serialized message."""
    return _MARK.encode() in data or OMITTED_OUTPUT.encode() in data


def is_placeholder(text: str | None) -> bool:
    """Returns True if this name or doc string holds a message that onnx-ir cannot."""
    return isinstance(text, str) and text.startswith(_MARK)


def is_sparse(tensor: ir.TensorProtocol) -> bool:
    """Returns True for the placeholder of a sparse initializer, which has no values to read."""
    return is_placeholder(tensor.doc_string)


def _sparse_parts(body: _Body, attributes: _Attributes) -> Iterator[onnx.TensorProto]:
    tensors = [*body.sparse_initializer] if isinstance(body, onnx.GraphProto) else []
    for attribute in (each for each in attributes if each.type in _SPARSE_ATTRIBUTES):
        tensors += [attribute.sparse_tensor, *attribute.sparse_tensors]
    for tensor in tensors:
        yield from (tensor.values, tensor.indices)


@cache
def _strict_model_class() -> Any:
    """Returns ModelProto as proto3 defines it, whose parser refuses text that is not UTF-8."""
    file = descriptor_pb2.FileDescriptorProto()
    onnx.ModelProto.DESCRIPTOR.file.CopyToProto(file)
    file.syntax = "proto3"
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    name = onnx.ModelProto.DESCRIPTOR.full_name
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def _shorten_default_domain(holders: Iterable[Any]) -> None:
    """Replaces the domain "ai.onnx" with "", the only name for it that the libraries know."""
    for holder in holders:
        if holder.domain == _LONG_NAME_OF_DEFAULT_DOMAIN:
            holder.domain = ""


def _bodies(proto: onnx.ModelProto) -> Iterator[tuple[_Body, _Attributes]]:
    """Yields the main graph, each function and every nested graph, each with its attributes."""
    waiting: list[_Body] = [proto.graph, *proto.functions]
    while waiting:
        body = waiting.pop()
        defaults = body.attribute_proto if isinstance(body, onnx.FunctionProto) else ()
        attributes = [*defaults, *(each for node in body.node for each in node.attribute)]
        yield body, attributes
        for attribute in attributes:
            waiting += [attribute.g] if attribute.HasField("g") else attribute.graphs


def _described_values(body: _Body) -> list[onnx.ValueInfoProto]:
    if isinstance(body, onnx.FunctionProto):
        return [*body.value_info]
    return [*body.input, *body.output, *body.value_info]


def _has_map(type: onnx.TypeProto) -> bool:
    kind = type.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return _has_map(getattr(type, kind).elem_type)
    return bool(kind == "map_type")


def _needs_placeholder(attribute: onnx.AttributeProto) -> bool:
    if attribute.ref_attr_name:
        return False
    if attribute.type in _SPARSE_ATTRIBUTES or _has_map(attribute.tp):
        return True
    return not all(text.isascii() for text in attribute.strings)


def _sparse_placeholder(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    values = sparse.values
    return onnx.TensorProto(
        name=values.name, data_type=values.data_type, dims=sparse.dims, doc_string=_packed(sparse)
    )


def _restore_sparse_initializers(graph: onnx.GraphProto) -> None:
    places = [n for n, tensor in enumerate(graph.initializer) if is_placeholder(tensor.doc_string)]
    for tensor in (graph.initializer[index] for index in places):
        _restore(sparse := graph.sparse_initializer.add(), tensor.doc_string)
        sparse.values.name = tensor.name  # slimming may have shortened it
    for index in reversed(places):
        del graph.initializer[index]


def _packed(message: Message) -> str:
    return _MARK + base64.b64encode(message.SerializeToString(deterministic=True)).decode()


def _restore(message: Message, text: str) -> None:
    if is_placeholder(text):
        message.ParseFromString(base64.b64decode(text.removeprefix(_MARK)))
