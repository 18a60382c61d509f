"""Gives nodes the names that a user would look for."""

import re
from collections.abc import Collection, Iterable

from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import port_of

_CALL_PREFIX = re.compile(r"^((Stateful)?PartitionedCall(_\d+)?/)+(?=[A-Za-z])")


def name_last_layers(graph: Graph, io_names: Collection[str]) -> bool:
    """Moves the name of each output Identity to the layer before it: OpenCV drops Identity."""
    scope, new_names = graph.main, dict[str, str]()
    for node in (scope.nodes[name] for name in io_names):
        source = scope.producer(node, 0) if node.op == "Identity" and len(node.input) == 1 else None
        if source and source.name not in (*io_names, *new_names) and not port_of(node.input[0]):
            new_names[source.name] = node.name
    scope.remove(set(new_names.values()))
    scope.rename_all(new_names)
    return bool(new_names)


def drop_call_prefixes(graph: Graph, io_names: Collection[str]) -> bool:
    """Removes the `PartitionedCall/` prefixes that inlining puts before the names of nodes."""
    names = [name for name in graph.main.nodes if name not in io_names]
    return grant_free_names(graph, ((name, _CALL_PREFIX.sub("", name)) for name in names))


def grant_free_names(graph: Graph, candidates: Iterable[tuple[str, str]]) -> bool:
    """Renames nodes by pairs of a present and a wanted name, unless the wanted name is taken."""
    taken, new_names = set(graph.main.nodes), {}
    for name, wanted in candidates:
        if wanted not in taken:
            taken.add(wanted)
            new_names[name] = wanted
    graph.main.rename_all(new_names)
    return bool(new_names)
