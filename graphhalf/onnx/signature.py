"""The inputs and outputs of an ONNX model, and cutting it at others."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import onnx_ir as ir

from graphhalf.core.running import ModelFile
from graphhalf.core.signature import RequestedSignature, Signature, with_shapes
from graphhalf.errors import UsageError, did_you_mean
from graphhalf.onnx.messages import is_placeholder
from graphhalf.onnx.reading import read_onnx
from graphhalf.onnx.shapes import fed_inputs, infer_shapes, sizes_of
from graphhalf.onnx.values import read_by, remove_if_unread
from graphhalf.onnx.writing import write_scratch_copy
from graphhalf.results import Input
from graphhalf.support.text import listed


def signature_of(graph: ir.Graph, named: RequestedSignature) -> Signature:
    """Returns the graph's inputs and outputs, with the shapes and outputs that the user named."""
    inputs = [describe_input(value) for value in fed_inputs(graph)]
    outputs = named.outputs or [value.name or "" for value in graph.outputs]
    return Signature(with_shapes(inputs, named.shapes), tuple(outputs))


def describe_input(value: ir.Value) -> Input:
    """Returns the name, type and shape that the model declares for one of its inputs."""
    shape = None if value.shape is None else sizes_of(value)
    return Input(value.name or "", _type_name(value), shape)


def _type_name(value: ir.Value) -> str:
    if isinstance(value.type, ir.SequenceType):
        return "sequence"
    if isinstance(value.type, ir.OpaqueType):
        return "map" if is_placeholder(value.type.name) else "unknown"
    if value.dtype == ir.DataType.STRING:
        return "string"
    return str(value.dtype.numpy().name) if value.dtype else "unknown"


def needed_for(graph: ir.Graph, outputs: Iterable[str]) -> set[ir.Value]:
    """Returns the values that the outputs of these names are computed from."""
    values = ir.convenience.create_value_mapping(graph, include_subgraphs=False)
    return sources_of(values[name] for name in outputs)


def sources_of(values: Iterable[ir.Value]) -> set[ir.Value]:
    """Returns these values and all that they are computed from."""
    waiting, needed = list(values), set()
    while waiting:
        if (value := waiting.pop()) not in needed:
            needed.add(value)
            if node := value.producer():
                waiting += read_by(node)
    return needed


def cut(model: ir.Model, label: str, inputs: Sequence[str], outputs: Sequence[str]) -> ir.Model:
    """Returns a copy that starts at those inputs, and has only what those outputs need."""
    infer_shapes(typed := model.clone())
    graph = (model := model.clone()).graph
    values, inferred = (
        ir.convenience.create_value_mapping(each, include_subgraphs=False)
        for each in (graph, typed.graph)
    )
    for flag, name in [*(("--inputs", x) for x in inputs), *(("--outputs", x) for x in outputs)]:
        if name not in values:
            raise UsageError(
                f"{flag} {name}: {label} has no such value.{did_you_mean(name, values)}"
            )
        if (value := values[name]).type is None:
            value.type, value.shape = inferred[name].type, inferred[name].shape
        if value.type is None:
            raise UsageError(f"{flag} {name}: its type cannot be inferred. Choose another value.")
    for old in (values[name] for name in inputs if values[name].producer()):
        graph.inputs.append(new := ir.Value(name=old.name, type=old.type, shape=old.shape))
        old.replace_all_uses_with(new)
        old.name = f"{new.name}/replaced"
    graph.outputs[:] = [values[name] for name in outputs]
    needed = needed_for(graph, outputs)
    _remove([node for node in graph if needed.isdisjoint(node.outputs)], graph)
    for value in list(graph.initializers.values()):
        remove_if_unread(value)
    fed = [value.name or "" for value in fed_inputs(graph) if value in needed]
    if inputs and (lacking := [name for name in fed if name not in inputs]):
        raise UsageError(f"--inputs: the outputs also need {listed(lacking)}. Name those too.")
    for value in (value for value in fed_inputs(graph) if value not in needed):
        graph.inputs.remove(value)
    return model


def _remove(nodes: Sequence[ir.Node], graph: ir.Graph) -> None:
    """Removes the nodes, and lets go of the values that their loops and branches read."""
    attributes = (attribute for node in nodes for attribute in node.attributes.values())
    for body in (x.as_graph() for x in attributes if x.type == x.type.GRAPH):
        for reader in body.all_nodes():
            reader.resize_inputs(0)
    graph.remove(nodes, safe=True)


def with_inner_layers(file: ModelFile, scratch: Path) -> tuple[ModelFile, list[str]]:
    """Writes a copy in which each float tensor that depends on an input is an output."""
    model = read_onnx(file.path)
    infer_shapes(model)
    graph, reached, layers = model.graph, set(fed_inputs(model.graph)), []
    for node in (node for node in graph if not reached.isdisjoint(node.inputs)):
        reached.update(node.outputs)
        layers += [x for x in node.outputs[:1] if x.dtype == ir.DataType.FLOAT and x.shape]
    graph.outputs.extend([value for value in layers if not value.is_graph_output()])
    path = write_scratch_copy(model, scratch / "layers.onnx")
    return file._replace(path=path), [value.name or "" for value in layers]
