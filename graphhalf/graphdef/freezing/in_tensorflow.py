"""Passing graphs to and from TensorFlow, and renaming their inputs and outputs."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from graphhalf.errors import InputError
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.reading import from_bytes
from graphhalf.graphdef.ir.scopes import Scope, node_name, remove_attrs
from graphhalf.graphdef.shapes.reshapes import ShapeOf
from graphhalf.runtimes.side_effects import CUT_IT_OFF, EXPORT_WITHOUT_IT, remove_side_effects
from graphhalf.runtimes.tensorflow import tensor_name
from graphhalf.support import private_tensorflow
from graphhalf.support.optional import require

# Keras compiles grouped convolutions, and Keras 2 offers a GPU variant of each recurrent layer.
_BARS_TO_INLINING = ("_XlaMustCompile", "_noinline", "api_implements", "api_preferred_device")


def from_tensorflow(label: str, graph_def: Any) -> Graph:
    """Converts TensorFlow's GraphDef to a Graph."""
    return from_bytes(label, graph_def.SerializeToString(deterministic=True))


def to_tensorflow(
    graph: Graph,
    fetches: Collection[str] | None = None,
    own_files: Collection[str] = (),
    remedy: str = CUT_IT_OFF,
) -> Any:
    """Returns the graph as TensorFlow's GraphDef, without any op that reaches outside the process.

    The other arguments are those of `remove_side_effects`.
    """
    graph_def = require("tensorflow").compat.v1.GraphDef.FromString(graph.serialized().to_bytes())
    remove_side_effects(graph_def, fetches, own_files=own_files, label=graph.label, remedy=remedy)
    return graph_def


def optimized(graph: Graph, io_names: Sequence[str], *passes: str) -> Graph:
    """Returns the graph after the given Grappler passes."""
    result = private_tensorflow.run_grappler(to_tensorflow(graph, io_names), io_names, passes)
    return from_tensorflow(graph.label, result)


def inline_calls(graph: Graph, io_names: Sequence[str]) -> Graph:
    """Returns the graph with its function calls inlined.

    Loops stay functions, which every tool reads better than Switch and Merge.
    """
    if not graph.proto.library.function:
        return graph
    for scope in graph.scopes.values():
        if scope.function is not None:
            remove_attrs(scope.function, *_BARS_TO_INLINING)
        for node in scope.nodes.values():
            remove_attrs(node, "_lower_using_switch_merge", *_BARS_TO_INLINING)
            if node.op.endswith("PartitionedCall"):  # its shapes may be those of the GPU variant
                remove_attrs(node, "_output_shapes")
    _avoid_name_clashes(graph.main)
    return optimized(graph, io_names, "function")


def _avoid_name_clashes(scope: Scope) -> None:
    """Moves each call to a new name if the names of its inlined nodes could clash.

    Inlined nodes are named after the call, and Grappler aborts the process on a taken name.
    """
    for node in scope.with_op("PartitionedCall", "StatefulPartitionedCall"):
        if any(name.startswith(f"{node.name}/") for name in scope.nodes):
            call = scope.add(f"{node.name}/call", node.op, node.input)
            call.attr.MergeFrom(node.attr)
            remove_attrs(node, *node.attr)
            node.op, types = "IdentityN", call.attr["Tout"]
            node.attr["T"].CopyFrom(types)
            scope.set_inputs(node, [f"{call.name}:{n}" for n in range(len(types.list.type))])


def static_shapes(graph: Graph) -> ShapeOf:
    """Returns a function that gives each tensor's shape, as TensorFlow infers it."""
    tensors = _imported(graph)

    def shape_of(name: str) -> tuple[int | None, ...] | None:
        shape = tensors.get_tensor_by_name(tensor_name(name)).shape
        return None if shape.rank is None else tuple(shape)

    return shape_of


def _imported(graph: Graph) -> Any:
    """Returns the graph as a tf.Graph, with the type and the shape of every tensor inferred."""
    tf = require("tensorflow")
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(to_tensorflow(graph, remedy=EXPORT_WITHOUT_IT), name="")
    return imported


def rename_nodes(graph: Graph, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> None:
    """Renames the inputs and outputs. Each mapping leads from the wanted name to the tensor."""
    scope, tensors = graph.main, _imported(graph)
    new_names = {node_name(tensor): name for name, tensor in inputs.items()}
    for name, tensor in outputs.items():
        if name in inputs:
            raise InputError(
                f"{graph.label} has both an input and an output named {name}. "
                "Names in a graph must be unique, so export it with another name for one of them."
            )
        identity = scope.add("output", "Identity", [tensor])
        identity.attr["T"].type = tensors.get_tensor_by_name(tensor).dtype.as_datatype_enum
        new_names[identity.name] = name
    for name in (*inputs, *outputs):
        if name in scope.nodes and name not in new_names:
            new_names[name] = scope.free_name(f"{name}/inner")
    scope.rename_all(new_names)
