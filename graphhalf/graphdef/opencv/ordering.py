"""Keeping the order of a net's inputs and outputs.

OpenCV sorts the nodes depth first, and code relies on the outcome: `forward()` gives the last
layer, and `getUnconnectedOutLayersNames()` lists them in that order. Consts take part in the
sort, so a text graph, which has none, can come out differently.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from graphhalf.graphdef.ir.scopes import node_name

_Node = TypeVar("_Node")
Sources = Mapping[str, Sequence[str]]
"""For each node, in file order, the nodes that it reads."""


def execution_order(sources: Mapping[_Node, Sequence[_Node]]) -> list[_Node]:
    """Returns the nodes in the order in which OpenCV runs them, leaving out any in a cycle."""
    readers, inputs_left = defaultdict(list), {}
    for name, inputs in sources.items():
        present = [source for source in inputs if source in sources]
        inputs_left[name] = len(present)
        for source in present:
            readers[source].append(name)
    order, ready = [], [name for name, left in inputs_left.items() if not left]
    while ready:
        order.append(ready.pop())
        for reader in readers[order[-1]]:
            inputs_left[reader] -= 1
            if not inputs_left[reader]:
                ready.append(reader)
    return order


def has_cycle(references: Sources) -> bool:
    """Returns whether the nodes form a cycle. A file that is already sorted is checked quickly."""
    ahead = set(references)
    for name, inputs in references.items():
        if not ahead.isdisjoint(map(node_name, inputs)):
            sources = {name: [*map(node_name, inputs)] for name, inputs in references.items()}
            return len(execution_order(sources)) < len(sources)
        ahead.remove(name)
    return False


def file_order(
    original: Sources, text: Sources, groups: Sequence[Collection[str]]
) -> list[str] | None:
    """Returns an order for the text graph in which each of `groups` sorts as in the original."""

    def by_group(order: list[str]) -> list[list[str]]:
        return [[name for name in order if name in group] for group in groups]

    before = execution_order(original)
    rank = {name: position for position, name in enumerate(before)}
    # Of the nodes that are ready, the sort takes the one that is last in the file.
    backwards = sorted(text, key=lambda name: -rank.get(name, -1))
    for names in (list(text), backwards):
        if by_group(execution_order({name: text[name] for name in names})) == by_group(before):
            return names
    return None
