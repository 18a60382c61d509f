"""Reading and serialising ONNX."""

from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError

from graphhalf.errors import InputError
from graphhalf.support.files import explain_read_errors


def read_onnx(path: Path) -> ir.Model:
    try:
        with explain_read_errors(path):
            return ir.serde.deserialize_model(onnx.ModelProto.FromString(path.read_bytes()))
    except (DecodeError, ir.serde.SerdeError) as error:
        raise InputError(f"{path} is a damaged ONNX model. Write it again.") from error


def serialized(model: ir.Model) -> bytes:
    proto = ir.serde.serialize_model(model)
    # onnx-ir restates the type and shape of each initializer, which only costs bytes.
    described = [
        info for info in proto.graph.value_info if info.name not in model.graph.initializers
    ]
    del proto.graph.value_info[:]
    proto.graph.value_info.extend(described)
    return proto.SerializeToString(deterministic=True)


def value_names(model: ir.Model) -> set[str]:
    return {
        value.name or ""
        for graph in model.graphs()
        for values in (graph.inputs, graph.initializers.values(), *(n.outputs for n in graph))
        for value in values
    }
