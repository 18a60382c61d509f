"""Passing graphs to and from TensorFlow, and giving their ends the names that users know."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphhalf.errors import InputError
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.reading import from_bytes
from graphhalf.graphdef.rewrites.renaming import apply_names
from graphhalf.graphdef.scopes import Scope, node_name
from graphhalf.support import private_tensorflow
from graphhalf.support.optional import require


def from_tensorflow(label: str, graph_def: Any) -> Graph:
    return from_bytes(label, graph_def.SerializeToString(deterministic=True)).copy()


def to_tensorflow(graph: Graph) -> Any:
    return require("tensorflow").compat.v1.GraphDef.FromString(graph.serialized().to_bytes())


def optimised(graph: Graph, ends: Sequence[str], *passes: str) -> Graph:
    result = private_tensorflow.run_grappler(to_tensorflow(graph), ends, passes)
    return from_tensorflow(graph.label, result)


def static_tensors(graph: Graph) -> Any:
    """The graph as TensorFlow sees it, with the type and the shape of every tensor inferred."""
    tf = require("tensorflow")
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(to_tensorflow(graph), name="")
    return imported


def rename_nodes(graph: Graph, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> None:
    """Each mapping is from the name wanted to the tensor that is to have it."""
    scope, tensors = Scope(graph), static_tensors(graph)
    new_names = {node_name(tensor): name for name, tensor in inputs.items()}
    for name, tensor in outputs.items():
        if name in inputs:
            raise InputError(
                f"{graph.label} has both an input and an output named {name}, and a graph cannot. "
                "Export it with another name for one of them."
            )
        identity = scope.add("output", "Identity", [tensor])
        identity.attr["T"].type = tensors.get_tensor_by_name(tensor).dtype.as_datatype_enum
        new_names[identity.name] = name
    for name in (*inputs, *outputs):
        if name in scope.nodes and name not in new_names:
            new_names[name] = scope.free_name(f"{name}/inner")
    apply_names(graph, new_names)
