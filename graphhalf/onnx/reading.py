"""Reading an ONNX file, with any external data, and refusing one that is damaged."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from graphhalf.errors import InputError, reraised_as
from graphhalf.onnx.messages import from_message, sparse_parts
from graphhalf.onnx.values import graphs_of, stored_tensor, values_of
from graphhalf.onnx.writing import Serialized
from graphhalf.support.files import explain_read_errors

_OLDEST_OPSET = 7

# Without a handler, Python prints each traceback that onnx-ir logs.
logging.getLogger("onnx_ir").addHandler(logging.NullHandler())


class OnnxFile(NamedTuple):
    """A model as it was read from disk."""

    model: ir.Model
    data_files: set[Path]
    """The files that hold its external data."""
    has_training_steps: bool
    """True if the file also says how to train the model, which `model` leaves out."""


def read_onnx(path: Path) -> ir.Model:
    """Returns the model in an ONNX file, or raises InputError if that is damaged."""
    return read_onnx_file(path).model


def read_onnx_file(path: Path) -> OnnxFile:
    """Reads a model as `read_onnx` does, and also tells what else belongs to the file."""
    damaged = f"{path} is a damaged ONNX model: {{}}. Download or export it again."
    with reraised_as(InputError, damaged):
        with explain_read_errors(path):
            try:
                proto = onnx.ModelProto.FromString(path.read_bytes())
            except DecodeError as error:
                raise ValueError("it does not parse, and may be cut short") from error
        if not proto.graph.output or not proto.opset_import:
            raise ValueError("it has no graph or no opset, and may be cut short")
        files = set(_take_in_sparse_data(proto, path))
        model = from_message(proto)
        files.update(_take_in_external_data(model, path))
        model.graph.sort()  # which also finds a cycle
        _check_values(model)
    if (opset := model.opset_imports.get("", _OLDEST_OPSET)) < _OLDEST_OPSET:
        raise InputError(
            f"{path} has opset {opset}, and ONNX Runtime needs {_OLDEST_OPSET} or newer. "
            "Convert it with onnx.version_converter."
        )
    return OnnxFile(model, files, bool(proto.training_info))


def _take_in_sparse_data(proto: onnx.ModelProto, path: Path) -> Iterator[Path]:
    for part in sparse_parts(proto):
        if isinstance(tensor := ir.serde.deserialize_tensor(part), ir.ExternalTensor):
            yield (file := _data_file(tensor, path))
            part.CopyFrom(ir.serde.serialize_tensor(_mapped(tensor, file)))


def _take_in_external_data(model: ir.Model, path: Path) -> Iterator[Path]:
    for graph in graphs_of(model):
        for value in graph.initializers.values():
            if isinstance(tensor := value.const_value, ir.ExternalTensor):
                yield (file := _data_file(tensor, path))
                value.const_value = _mapped(tensor, file)
    of_nodes = [node.attributes for graph in graphs_of(model) for node in graph]
    for attributes in (*of_nodes, *(function.attributes for function in model.functions.values())):
        for name, attribute in list(attributes.items()):
            if isinstance(tensor := attribute.value, ir.ExternalTensor):
                yield (file := _data_file(tensor, path))
                attributes[name] = ir.AttrTensor(name, _mapped(tensor, file))
            elif attribute.type == ir.AttributeType.TENSORS and attribute.value:
                tensors = list(attribute.value)
                for index, tensor in enumerate(tensors):
                    if isinstance(tensor, ir.ExternalTensor):
                        yield (file := _data_file(tensor, path))
                        tensors[index] = _mapped(tensor, file)
                attributes[name] = ir.AttrTensors(name, tensors)


def _data_file(tensor: ir.ExternalTensor, model: Path) -> Path:
    file, folder = model.parent / tensor.location, os.path.realpath(model.parent)
    subject = f"{model}: the external data of {tensor.name}, {tensor.location},"
    if not Path(os.path.realpath(file)).is_relative_to(folder):
        raise InputError(f"{subject} lies outside the model's folder. Copy it in, not as a link.")
    if not file.is_file():
        raise InputError(f"{subject} is missing. Put that file beside the model.")
    if file.stat().st_size < (tensor.offset or 0) + tensor.nbytes:
        raise InputError(f"{subject} is cut short. Download or copy it again.")
    return file


def _mapped(tensor: ir.ExternalTensor, file: Path) -> ir.TensorProtocol:
    data = np.memmap(file, np.uint8, "r", tensor.offset or 0, tensor.nbytes) if tensor.size else b""
    if tensor.dtype == ir.DataType.FLOAT:  # the bulk of a model, which stays on disk
        values = np.frombuffer(data, "<f4").reshape(tensor.shape.numpy())
        # Values that start at an odd place in the file are copied: fast casts need them aligned.
        return ir.Tensor(np.require(values, requirements="A"), name=tensor.name)
    sizes, dtype = tensor.shape.numpy(), tensor.dtype.value
    proto = onnx.TensorProto(name=tensor.name, data_type=dtype, dims=sizes, raw_data=bytes(data))
    return ir.serde.TensorProtoTensor(proto)


def _check_values(model: ir.Model) -> None:
    for graph in graphs_of(model):
        for value in (*graph.outputs, *(each for node in graph for each in node.inputs)):
            if value and not (value.producer() or value.is_graph_input() or value.is_initializer()):
                raise ValueError(f"nothing gives {value.name}")
        if any(isinstance(name, bytes) for node in graph for name in (node.op_type, node.name)):
            raise ValueError("a node's name or op is not UTF-8")
        for node in graph:
            _check_inputs_and_outputs(node, model.opset_imports.get("", _OLDEST_OPSET))
    for value in values_of(model):
        if (tensor := stored_tensor(value)) is not None:
            if tensor.dtype == ir.DataType.UNDEFINED:
                raise ValueError(f"{value.name} has no type")
            try:
                tensor.numpy()
            except ValueError as error:
                raise ValueError(f"{value.name} does not fit its shape") from error
    Serialized(model)  # onnx-ir reads some things that it cannot write


def _check_inputs_and_outputs(node: ir.Node, opset: int) -> None:
    if not node.domain and onnx.defs.has(node.op_type, opset):
        schema = onnx.defs.get_schema(node.op_type, opset)
        if len(node.inputs) < schema.min_input or len(node.outputs) < schema.min_output:
            raise ValueError(f"a {node.op_type} lacks an input or an output")
