"""Removing from a graph all that inference does not need.

The structure is slimmed before the weights are planned. Names are shortened only in the finished
file, so that plans, reports and `--keep` go by the original ones.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import Scope, node_name
from graphhalf.graphdef.opencv.deployment import Deployment, Slimming
from graphhalf.graphdef.opencv.layer_names import layer_names
from graphhalf.graphdef.outputs import outputs_to_compare
from graphhalf.graphdef.rewrites.annotations import drop_annotations
from graphhalf.graphdef.rewrites.batch_norms import fold_batch_norms
from graphhalf.graphdef.rewrites.copies import bypass_copies
from graphhalf.graphdef.rewrites.duplicates import merge_duplicates
from graphhalf.graphdef.rewrites.grouped_biases import add_after_grouped_convolutions
from graphhalf.graphdef.rewrites.pruning import prune
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.weights.finding import find_weights
from graphhalf.support.globs import matches
from graphhalf.support.text import short_names

_STATE = ("Var", "Table", "Queue", "Iterator", "Stack", "TensorArray")  # parts of the names of ops


def slimmed(
    graph: Graph, outputs: Sequence[str], deployment: Deployment, for_levels: bool
) -> tuple[Graph, Deployment]:
    """Returns a pruned copy with batch norms folded and duplicates merged, and its deployment.

    `for_levels` says that some kernels may be stored in 8 bits.
    """
    old_names = frozenset(graph.main.nodes)
    scope, own = (graph := graph.copy()).main, deployment.own_text_graph
    io_names = {*map(node_name, outputs), *deployment.constants_read(scope)} & scope.nodes.keys()
    has_state = any(part in node.op for node in scope.node_list for part in _STATE)
    initializers = _initializers(scope, io_names) if has_state else set()
    prune(graph, [*io_names, *initializers])
    io_names |= {*initializers, *(node.name for node in scope.with_op("Placeholder"))}
    named = io_names | {node.name for node in scope.with_op("PlaceholderWithDefault")}
    named |= {node_name(name) for name in outputs_to_compare(scope, ())[0]}
    named |= {layer for name in named for layer in layer_names(scope, name)}
    named |= deployment.outputs

    aliases = {used.name: used.aliases for used in find_weights(graph)}

    def is_kept(name: str) -> bool:
        names = (name, *aliases.get(name, ()))
        return deployment.reads(name) or any(matches(each, deployment.keep) for each in names)

    bypass_copies(graph, named, has_state)
    prune(graph, [*io_names])
    # Channels first, a batch norm is the only place where OpenCV takes an 8-bit kernel's scales.
    if not (for_levels and any(map(ops.is_channels_first, scope.node_list))):
        if fold_batch_norms(graph, named, is_kept):
            add_after_grouped_convolutions(graph, Shapes(scope))
        prune(graph, [*io_names])
    for gone, kept in merge_duplicates(graph, named | set(filter(is_kept, aliases))).items():
        aliases[kept] = (*aliases.get(kept, ()), gone, *aliases.get(gone, ()))
    prune(graph, [*io_names])
    drop_annotations(graph)
    if own:
        named.update(own.graph.main.nodes)
    slimming = Slimming(frozenset(named), aliases, has_state, old_names)
    return graph, replace(deployment, slimming=slimming)


def shorten_names(graph: Graph, slimming: Slimming, text: Scope | None) -> dict[str, str]:
    """Gives the inner nodes short names, and returns the old name for each new one.

    The names in `text`, a text graph that will be loaded with this graph, stay.
    """
    scope, named = graph.main, {*slimming.named}
    for node in text.node_list if text else ():
        named.update([node.name, *map(node_name, node.input)])
    # Storing an output's kernel can put a new layer before it, which OpenCV may name it after.
    named |= {layer for name in slimming.named for layer in layer_names(scope, name)}
    sinks = [name for name in scope.nodes if name in named]
    bypass_copies(graph, named, slimming.has_state)
    prune(graph, sinks)
    drop_annotations(graph)

    mentions = Counter(node_name(name) for node in scope.node_list for name in node.input)
    inner = sorted((name for name in scope.nodes if name not in named), key=lambda n: -mentions[n])
    new_names = dict(zip(inner, short_names(named | slimming.old_names), strict=False))
    scope.rename_all(new_names)
    return {new: old for old, new in new_names.items()}


def _initializers(scope: Scope, io_names: Collection[str]) -> set[str]:
    """Returns the ops that a caller runs once, to fill a table or a variable that is needed."""
    needed = scope.ancestors(io_names)
    holders = (
        name for name in needed if scope.nodes[name].op.startswith(("Var", "HashTable", "Mut"))
    )
    fillers = {
        edge.node.name
        for name in holders
        for edge in scope.readers(name)
        if edge.node.op.startswith(("Assign", "InitializeTable", "LookupTableI"))
    }
    groups = scope.with_op("NoOp")
    return fillers | {x.name for x in groups if not fillers.isdisjoint(map(node_name, x.input))}
