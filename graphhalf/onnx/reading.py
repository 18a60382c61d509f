"""Reading and serialising ONNX."""

from pathlib import Path

import onnx
import onnx_ir as ir
from google.protobuf.message import DecodeError
from onnx_ir.passes.common import ShapeInferencePass

from graphhalf.core.running import ModelFile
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


def with_inner_layers(file: ModelFile, scratch: Path) -> tuple[ModelFile, list[str]]:
    """A copy in which each float tensor that the inputs reach is an output."""
    model = read_onnx(file.path)
    ShapeInferencePass(check_type=False, strict_mode=False)(model)
    graph, reached, layers = model.graph, set(model.graph.inputs), []
    for node in (node for node in graph if not reached.isdisjoint(node.inputs)):
        reached.update(node.outputs)
        layers += [x for x in node.outputs[:1] if x.dtype == ir.DataType.FLOAT and x.shape]
    graph.outputs.extend([value for value in layers if not value.is_graph_output()])
    (path := scratch / "layers.onnx").write_bytes(serialized(model))
    return file._replace(path=path), [value.name or "" for value in layers]
