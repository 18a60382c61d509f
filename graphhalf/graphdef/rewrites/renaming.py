"""Renaming many nodes at once. Afterwards a scope's index is stale: make a new one."""

from collections.abc import Iterable, Mapping

from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.scopes import node_name, remove_attrs


def apply_names(graph: Graph, new_names: Mapping[str, str]) -> None:
    for node in graph.proto.node:
        node.name = new_names.get(node.name, node.name)
        remove_attrs(node, "_class")
        for position, reference in enumerate(node.input):
            if (name := node_name(reference)) in new_names:
                node.input[position] = reference.replace(name, new_names[name], 1)


def apply_free_names(graph: Graph, wishes: Iterable[tuple[str, str]]) -> None:
    """Each wish is a node's name and a better one, which it gets unless that is taken."""
    taken, new_names = {node.name for node in graph.proto.node}, {}
    for name, wanted in wishes:
        if wanted not in taken:
            taken.add(wanted)
            new_names[name] = wanted
    apply_names(graph, new_names)
