"""Converting between ONNX's protobuf messages and onnx-ir, without losing what onnx-ir lacks.

onnx-ir has no sparse tensors, no map types, and no lists of strings that are not UTF-8. On the way
in, each of those is replaced by a placeholder that onnx-ir does carry, and that holds the original
message as text. On the way out, the originals are put back.
"""

import base64
from collections.abc import Iterator
from typing import Any

import onnx
import onnx_ir as ir
from google.protobuf.message import Message

_MARK = "graphhalf.placeholder:"
_LONG_NAME_OF_DEFAULT_DOMAIN = "ai.onnx"
_SPARSE_ATTRIBUTES = (onnx.AttributeProto.SPARSE_TENSOR, onnx.AttributeProto.SPARSE_TENSORS)

_Body = onnx.GraphProto | onnx.FunctionProto


def from_message(proto: onnx.ModelProto) -> ir.Model:
    """Returns the model that the message describes. The message is changed on the way."""
    _shorten_default_domain(proto)
    for body in _bodies(proto):
        for value in _described_values(body):
            if _has_map(value.type):
                opaque = onnx.TypeProto.Opaque(name=_packed(value.type))
                value.type.CopyFrom(onnx.TypeProto(opaque_type=opaque))
        for attribute in filter(_needs_placeholder, _attributes(body)):
            name, text = attribute.name, _packed(attribute)
            attribute.CopyFrom(onnx.helper.make_attribute(name, "", doc_string=text))
        if isinstance(body, onnx.GraphProto):
            body.initializer.extend(map(_sparse_placeholder, body.sparse_initializer))
    return ir.serde.deserialize_model(proto)


def to_message(model: ir.Model) -> onnx.ModelProto:
    """Returns the message for a model, with the original of each placeholder.

    The model is changed on the way, so give it a clone.
    """
    # onnx-ir drops omitted outputs at the end of a node, but OpenCV counts those of an LSTM.
    roots = (model.graph, *(function.graph for function in model.functions.values()))
    omitted = [x for root in roots for node in root.all_nodes() for x in node.outputs if not x.name]
    for output in omitted:
        output.name, output.type, output.shape = _MARK, None, None
    proto = ir.serde.serialize_model(model)
    for body in _bodies(proto):
        for node in (node for node in body.node if _MARK in node.output):
            node.output[:] = ["" if name == _MARK else name for name in node.output]
        for value in _described_values(body):
            _restore(value.type, value.type.opaque_type.name)
        for attribute in _attributes(body):
            _restore(attribute, attribute.doc_string)
        if isinstance(body, onnx.GraphProto):
            _restore_initializers(body)
    return proto


def is_placeholder(text: str | None) -> bool:
    """Returns True if this name or doc string holds a message that onnx-ir cannot."""
    return isinstance(text, str) and text.startswith(_MARK)


def is_sparse(tensor: ir.TensorProtocol) -> bool:
    """Returns True for the placeholder of a sparse initializer, which has no values to read."""
    return is_placeholder(tensor.doc_string)


def sparse_parts(proto: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Yields the values and the indices of every sparse tensor."""
    for body in _bodies(proto):
        tensors = [*body.sparse_initializer] if isinstance(body, onnx.GraphProto) else []
        for attribute in _attributes(body):
            tensors += [attribute.sparse_tensor, *attribute.sparse_tensors]
        for tensor in tensors:
            yield from (tensor.values, tensor.indices)


def _shorten_default_domain(proto: onnx.ModelProto) -> None:
    """Replaces the domain "ai.onnx" with "", the only name for it that the libraries know."""
    holders: list[Any] = [*proto.opset_import, *proto.functions]
    holders += [opset for function in proto.functions for opset in function.opset_import]
    holders += [node for body in _bodies(proto) for node in body.node]
    for holder in holders:
        if holder.domain == _LONG_NAME_OF_DEFAULT_DOMAIN:
            holder.domain = ""


def _bodies(proto: onnx.ModelProto) -> Iterator[_Body]:
    """Yields the main graph, each function, and every graph that is nested in those."""
    waiting: list[_Body] = [proto.graph, *proto.functions]
    while waiting:
        yield (body := waiting.pop())
        for attribute in _attributes(body):
            waiting += [attribute.g] if attribute.HasField("g") else attribute.graphs


def _attributes(body: _Body) -> list[onnx.AttributeProto]:
    defaults = body.attribute_proto if isinstance(body, onnx.FunctionProto) else ()
    return [*defaults, *(attribute for node in body.node for attribute in node.attribute)]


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
    # ONNX Script also fails on a Constant whose text is not ASCII.
    texts = list(attribute.strings)
    if attribute.name == "value_string":
        texts.append(attribute.s)
    return not all(text.isascii() for text in texts)


def _sparse_placeholder(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    values = sparse.values
    return onnx.TensorProto(
        name=values.name, data_type=values.data_type, dims=sparse.dims, doc_string=_packed(sparse)
    )


def _restore_initializers(graph: onnx.GraphProto) -> None:
    """Restores the sparse initializers, and drops the types that onnx-ir adds for all of them.

    Those types cost bytes, and are wrong for a sparse initializer.
    """
    names = {tensor.name for tensor in graph.initializer}
    for index in reversed(range(len(graph.value_info))):
        if graph.value_info[index].name in names:
            del graph.value_info[index]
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
