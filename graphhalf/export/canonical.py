"""Making a conversion the same on every run.

tf2onnx and TensorFlow number their names from global counters. The order of the nodes varies too.
"""

import re
from collections.abc import Mapping

import onnx_ir as ir
from onnx_ir.passes.common import (
    CommonSubexpressionEliminationPass,
    DeduplicateHashedInitializersPass,
    IdentityEliminationPass,
    LiftSubgraphInitializersToMainGraphPass,
    RemoveUnusedOpsetsPass,
)

from graphhalf.onnx.values import read_by, remove_if_unread
from graphhalf.support.text import claim_name

_COUNTERS = re.compile(
    r"__\d+|((?<=_frozen)|(?<=_cond)|(?<=_body)|(?<=_true)|(?<=_false))_\d+(?=_|$)"
)


def make_canonical(model: ir.Model, fixed_names: Mapping[str, str], merge: bool) -> None:
    """Orders the nodes and renames nodes, values and sizes in a way that never varies.

    `merge` also merges equal nodes and initializers. Initializers of loops move to the main graph,
    where they are narrowed and fed like any other.
    """
    LiftSubgraphInitializersToMainGraphPass()(model)
    for graph in reversed(list(model.graphs())):
        _order_depth_first(graph)
        graph.name, graph.doc_string = without_counter(graph.name), None
    if merge:
        _merge_equals(model)
    RemoveUnusedOpsetsPass()(model)

    nodes, node_names = [node for graph in model.graphs() for node in graph], set[str]()
    for node in nodes:
        node.name = claim_name(without_counter(node.name), node_names)
    values = [value for node in nodes for value in (*node.inputs, *node.outputs) if value]
    values += (value for graph in model.graphs() for value in (*graph.inputs, *graph.outputs))
    values = [value for value in dict.fromkeys(values) if value.name]
    taken = {*fixed_names.values()}
    stored = [value for value in values if value.is_initializer()]
    model.graph.initializers.clear()
    for node in reversed(nodes):  # so that the first reader names it
        for value, tensor in ((x, x.const_value) for x in node.inputs if x and x.const_value):
            is_weight = tensor.dtype == ir.DataType.FLOAT and tensor.size > 1
            if not is_weight and value.name not in fixed_names:
                value.name = f"{node.name}/const"
    sizes: dict[object, str] = {}
    for value in values:
        name = fixed_names.get(value.name or "") if value.graph in (None, model.graph) else None
        value.name = name or claim_name(without_counter(value.name), taken)
        if value.shape is not None:
            value.shape = ir.Shape(
                n
                if isinstance(n, int) or not n.value
                else sizes.setdefault(n, f"size_{len(sizes)}")
                for n in value.shape
            )
    for value in stored:
        model.graph.register_initializer(value)


def _merge_equals(model: ir.Model) -> None:
    """Merges equal nodes and initializers.

    Each pass keeps the first that it meets, so initializers are put in the order of their readers.
    """
    declared = [(value.type, value.shape) for value in model.graph.outputs]
    IdentityEliminationPass()(model)
    read = (x for node in model.graph.all_nodes() for x in node.inputs if x and x.is_initializer())
    for value in dict.fromkeys(read):
        model.graph.register_initializer(model.graph.initializers.pop(value.name or ""))
    for value in list(model.graph.initializers.values()):
        remove_if_unread(value)
    DeduplicateHashedInitializersPass()(model)
    CommonSubexpressionEliminationPass()(model)
    for value, (kind, shape) in zip(model.graph.outputs, declared, strict=True):
        value.type, value.shape = kind, shape  # a pass may have put an untyped twin in its place


def without_counter(name: str | None) -> str:
    """Returns a name without the numbers that tf2onnx and TensorFlow take from global counters."""
    return _COUNTERS.sub("", name or "").removesuffix(":0")


def _order_depth_first(graph: ir.Graph) -> None:
    """Sorts the nodes depth first from the outputs, and drops any that those do not need."""
    order, seen = [], set()
    waiting = [(output.producer(), False) for output in reversed(graph.outputs)]
    while waiting:
        node, is_ready = waiting.pop()
        if node and is_ready:
            order.append(node)
        elif node and node.graph is graph and node not in seen:
            seen.add(node)
            sources = [value.producer() for value in read_by(node)]
            waiting += [(node, True), *((source, False) for source in reversed(sources))]
    graph.remove([node for node in graph if node not in seen], safe=True)
    graph.extend(order)
