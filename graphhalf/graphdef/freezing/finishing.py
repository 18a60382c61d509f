"""Applies the rewrites that make a freshly frozen graph simple enough for OpenCV."""

from dataclasses import replace

from graphhalf.core.signature import RequestedSignature
from graphhalf.graphdef.freezing.grappler_folding import fold_with_grappler
from graphhalf.graphdef.freezing.in_tensorflow import inline_calls, static_shapes
from graphhalf.graphdef.inference import checked_values, for_inference
from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import node_name, remove_attrs
from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.reference import Unfrozen
from graphhalf.graphdef.rewrites.channel_vectors import flatten_channel_vectors
from graphhalf.graphdef.rewrites.constants import fold_constants
from graphhalf.graphdef.rewrites.copies import bypass_copies
from graphhalf.graphdef.rewrites.grouped_biases import add_after_grouped_convolutions
from graphhalf.graphdef.rewrites.known_shapes import fold_shapes
from graphhalf.graphdef.rewrites.names import drop_call_prefixes, name_last_layers
from graphhalf.graphdef.rewrites.negation import negate_by_multiplying
from graphhalf.graphdef.rewrites.pruning import prune, pruned
from graphhalf.graphdef.rewrites.value_lists import expand_value_lists
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.signature import plain_name, resolve_signature
from graphhalf.graphdef.storage.widening import drop_mixed_precision

_MOST_ROUNDS = 8


def finish_freezing(
    graph: Graph, unfrozen: Unfrozen, named: RequestedSignature
) -> tuple[Graph, Unfrozen]:
    """Builds the values of `--set-input` into a frozen graph, and simplifies it.

    Returns the new graph, and the unfrozen model set up to run with the same values.
    """
    named = replace(named, outputs=named.outputs or unfrozen.outputs)
    signature = resolve_signature(graph.main, named)
    settings = {
        name: x for name, x in named.values.items() if plain_name(name) not in unfrozen.fixed
    }
    if values := checked_values(graph.main, settings):
        graph = for_inference(graph, values, signature.outputs)
        signature = resolve_signature(graph.main, replace(named, outputs=signature.outputs))
        call = unfrozen.call
        unfrozen = unfrozen._replace(call=lambda feed: call({**values, **feed}))
    declared = tuple(name for name in unfrozen.outputs if name in signature.outputs)
    io_names = [node_name(name) for name in (*signature.outputs, *signature.input_names)]
    graph = inline_calls(pruned(graph, io_names, signature.inputs), io_names)
    unfrozen = unfrozen._replace(outputs=declared, is_mixed_precision=drop_mixed_precision(graph))
    return _tidy(graph, io_names), unfrozen


def _tidy(graph: Graph, io_names: list[str]) -> Graph:
    _simplify(graph, io_names)
    # Grappler also reorders arithmetic in ways that OpenCV misreads, so it is a last resort.
    if {node.op for node in graph.proto.node} - importer.LAYERS - importer.STEPPED_OVER:
        graph = fold_with_grappler(graph, io_names)
        _simplify(graph, io_names)

    flatten_channel_vectors(graph, static_shapes(graph))
    add_after_grouped_convolutions(graph, Shapes(graph.main))
    expand_value_lists(graph)
    prune(graph, io_names)
    name_last_layers(graph, io_names)
    drop_call_prefixes(graph, io_names)
    for node in graph.proto.node:
        remove_attrs(node, *(key for key in node.attr if key.startswith("_")))
        node.ClearField("experimental_debug_info")
    graph.proto.ClearField("debug_info")
    return graph


def _simplify(graph: Graph, io_names: list[str]) -> None:
    """Bypasses copies, folds shapes and constants, and rewrites negations.

    A folded shape can make another one known, so folding repeats until no node is dropped.
    """
    bypass_copies(graph, io_names)
    prune(graph, io_names)
    for _ in range(_MOST_ROUNDS):
        size, present = len(graph.proto.node), {node.op for node in graph.proto.node}
        if "Shape" in present and present.isdisjoint(ops.FRAME_STARTS):
            fold_shapes(graph, static_shapes(graph))
        fold_constants(graph, io_names)
        prune(graph, io_names)
        if len(graph.proto.node) == size:
            break
    negate_by_multiplying(graph)
