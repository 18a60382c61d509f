"""Leaving a freshly frozen graph in the plain form that OpenCV's importer can read."""

import re
from collections.abc import Collection

import numpy as np

from graphhalf.graphdef import ops
from graphhalf.graphdef.folding import Folder
from graphhalf.graphdef.freezing.in_tensorflow import optimised, static_tensors
from graphhalf.graphdef.freezing.lowering import inline_calls, lower_ops
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.reshapes import shape_after_batch
from graphhalf.graphdef.rewrites.pruning import prune, remove_nodes
from graphhalf.graphdef.rewrites.renaming import apply_free_names, apply_names
from graphhalf.graphdef.schema import NodeDef, dtype_name
from graphhalf.graphdef.scopes import (
    Scope,
    attr,
    data_inputs,
    node_name,
    port_of,
    remove_attrs,
)
from graphhalf.graphdef.signature import Signature, tensor_name
from graphhalf.graphdef.tensors import make_constant

_COPIES = ops.op_set("Identity IdentityN Snapshot StopGradient")
_FRAME_STARTS = ops.op_set("Enter Merge Switch")
_CALL_PREFIX = re.compile(r"^((Stateful)?PartitionedCall(_\d+)?/)+(?=[A-Za-z])")
_MOST_ROUNDS = 8
_LONGEST_SPELLED_OUT = 2**16


def tidy(graph: Graph, signature: Signature) -> Graph:
    ends = [node_name(name) for name in (*signature.outputs, *signature.input_names)]
    graph = _simplified(inline_calls(prune(graph, ends, signature.inputs), ends), ends)
    lower_ops(Scope(graph))
    # Grappler also reorders arithmetic into forms that OpenCV misreads, so it is a last resort.
    if {node.op for node in graph.proto.node} - importer.LAYERS - importer.STEPPED_OVER:
        graph = _simplified(optimised(graph, ends, "constfold", "loop", "function"), ends)
        lower_ops(Scope(graph))

    _plain_vectors(graph)
    _spell_out_constants(Scope(graph))
    graph = prune(graph, ends)
    _name_last_layers(graph, ends)
    _shorten_names(graph, ends)
    for node in graph.proto.node:
        remove_attrs(node, *(key for key in node.attr if key.startswith("_")))
        node.ClearField("experimental_debug_info")
    graph.proto.ClearField("debug_info")
    return graph


def _simplified(graph: Graph, ends: list[str]) -> Graph:
    """A folded shape can make another one known, so this goes on until nothing changes."""
    _bypass_copies(Scope(graph), ends)
    for _ in range(_MOST_ROUNDS):
        graph = prune(graph, ends)
        size = len(graph.proto.node)
        _fold_shapes(graph)
        _fold_constants(Scope(graph), ends)
        graph = prune(graph, ends)
        if len(graph.proto.node) == size:
            break
    return graph


def _bypass_copies(scope: Scope, ends: Collection[str]) -> None:
    """With no state left, a control edge matters only where it puts a node in a loop or branch."""
    framed = scope.descendants(n for n, node in scope.nodes.items() if node.op in _FRAME_STARTS)
    for node in scope.nodes.values():
        if not framed:
            node.input[:] = data_inputs(node)
        for position, reference in enumerate(data_inputs(node)):
            source = scope.nodes[node_name(reference)]
            while source.op in _COPIES and source.name not in framed and source.name not in ends:
                if len(data_inputs(source)) < len(source.input) and framed:
                    break
                reference = source.input[port_of(reference)]
                source = scope.nodes[node_name(reference)]
            node.input[position] = reference


def _fold_shapes(graph: Graph) -> None:
    scope = Scope(graph)
    shapes = [node for node in scope.nodes.values() if node.op == "Shape"]
    if not shapes or any(node.op in _FRAME_STARTS for node in scope.nodes.values()):
        return
    tensors, folder = static_tensors(graph), Folder(scope)
    for reshape in list(scope.nodes.values()):
        sizes = shape_after_batch(scope, folder, reshape) if reshape.op == "Reshape" else None
        if sizes and -1 in sizes:  # only one size may be left open, and it has to be the batch
            whole = tensors.get_tensor_by_name(tensor_name(reshape.input[0])).shape
            rest = whole[1:].num_elements() if whole.rank else None
            sizes = [n if n >= 0 else rest // -int(np.prod(sizes)) for n in sizes] if rest else None
        if sizes:
            shape = scope.add(f"{reshape.name}/shape", "Const", [])
            dtype = dtype_name(attr(reshape, "Tshape", "type", 3))
            make_constant(graph, shape, np.array([-1, *sizes], dtype))
            reshape.input[1] = shape.name

    for node in shapes:
        known = tensors.get_tensor_by_name(tensor_name(node.input[0])).shape
        if known.is_fully_defined():
            dtype = dtype_name(attr(node, "out_type", "type", 3))
            make_constant(graph, node, np.array(known.as_list(), dtype))


def _fold_constants(scope: Scope, ends: Collection[str]) -> None:
    folder = Folder(scope)
    folded = {
        name: folder.value(name)
        for name, node in scope.nodes.items()
        if node.op != "Const" and folder.is_constant(name) and not _has_control_flow(scope, name)
        if name in ends or not all(folder.is_constant(e.node.name) for e in scope.readers(name))
    }
    for name, values in folded.items():
        node = scope.nodes[name]
        keeps_type = dtype_name(attr(node, "T", "type", 0)) not in ("float16", "bfloat16")
        if values is not None and keeps_type:
            make_constant(scope.graph, node, values)


def _has_control_flow(scope: Scope, name: str) -> bool:
    """Whether a control edge ties one of the Consts behind this node to a loop or a branch."""
    sources = (scope.nodes[source] for source in scope.ancestors([name], data_only=True))
    return any(len(data_inputs(node)) < len(node.input) for node in sources)


def _plain_vectors(graph: Graph) -> None:
    """Keras 3 writes a bias or a scale as 1x1x1xC. OpenCV and the 8-bit scales expect a vector."""
    scope, tensors = Scope(graph), static_tensors(graph)
    for node in scope.nodes.values():
        if node.op not in ("Add", "AddV2", "Mul", "RealDiv", "Sub"):
            continue
        constant = scope.constant(scope.producer(node, 1))
        shape = tensors.get_tensor_by_name(tensor_name(node.input[0])).shape
        if not constant or constant.dtype != "float32" or not constant.shape or not shape.rank:
            continue
        if (
            len(constant.shape) > shape.rank
            or not constant.count == constant.shape[-1] == shape[-1]
        ):
            continue
        if len(constant.shape) > 1 and scope.only_reader(constant.node.name):
            make_constant(graph, constant.node, constant.values().reshape(-1))
        elif len(constant.shape) > 1:
            continue
        if node.op in ops.ADDITIONS and _is_layer_with_bias(scope.producer(node, 0)):
            node.op = "BiasAdd"


def _is_layer_with_bias(node: NodeDef | None) -> bool:
    layers = ops.CONVOLUTIONS | ops.TRANSPOSED_CONVOLUTIONS | {"MatMul"}
    return node is not None and node.op in layers and not ops.is_channels_first(node)


def _spell_out_constants(scope: Scope) -> None:
    """OpenCV does not repeat the last value of a list, and fails on an empty one."""
    for constant in scope.constants():
        is_listed = constant.dtype in ("float32", "int32") and constant.is_list
        if is_listed and (constant.count <= _LONGEST_SPELLED_OUT or not constant.is_compact):
            make_constant(scope.graph, constant.node, constant.values())


def _name_last_layers(graph: Graph, ends: Collection[str]) -> None:
    """OpenCV drops an Identity with its name, so the layer before it takes that name."""
    scope, new_names = Scope(graph), {}
    for name in ends:
        node = scope.nodes[name]
        source = scope.producer(node, 0) if node.op == "Identity" and len(node.input) == 1 else None
        if source is None or source.name in ends or source.name in new_names:
            continue
        if not port_of(node.input[0]):
            new_names[source.name] = name
    remove_nodes(scope, set(new_names.values()))
    apply_names(graph, new_names)


def _shorten_names(graph: Graph, ends: Collection[str]) -> None:
    """Inlining puts the name of each call in front."""
    names = [node.name for node in graph.proto.node if node.name not in ends]
    apply_free_names(graph, ((name, _CALL_PREFIX.sub("", name)) for name in names))
