"""Walking an ONNX graph, and making it the same on every run."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from graphhalf.graphdef.signature import plain_name
from graphhalf.support.optional import require
from graphhalf.support.text import unused_name


def attribute(node: Any, name: str, default: Any) -> Any:
    value_of = require("onnx").helper.get_attribute_value
    return next((value_of(each) for each in node.attribute if each.name == name), default)


def subgraphs(node: Any) -> list[Any]:
    return [each.g for each in node.attribute if each.HasField("g")]


def all_graphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from all_graphs(inner)


def all_nodes(graph: Any) -> Iterator[Any]:
    return (node for each in all_graphs(graph) for node in each.node)


def rename_values(graph: Any, new_names: Mapping[str, str]) -> None:
    for each in all_graphs(graph):
        for named in (*each.input, *each.output, *each.initializer, *each.value_info):
            named.name = new_names.get(named.name, named.name)
        for node in each.node:
            node.input[:] = [new_names.get(name, name) for name in node.input]
            node.output[:] = [new_names.get(name, name) for name in node.output]


def free_name(wanted: str, taken: set[str]) -> str:
    """Also adds it to `taken`."""
    name = unused_name(wanted, taken)
    taken.add(name)
    return name


def value_names(graph: Any) -> set[str]:
    return {
        *(value.name for each in all_graphs(graph) for value in (*each.input, *each.initializer)),
        *(name for node in all_nodes(graph) for name in node.output),
    }


def make_canonical(graph: Any, fixed_names: Mapping[str, str]) -> None:
    """tf2onnx numbers its names from a global counter, and orders its nodes by chance.

    Initializers of loops move to the main graph, where they can be narrowed and fed like others.
    """
    for inner in list(all_graphs(graph))[1:]:
        graph.initializer.extend(inner.initializer)
        inner.ClearField("initializer")
    for each in list(all_graphs(graph))[::-1]:
        _sort_nodes(each)
        each.name, each.doc_string = _without_counter(each.name), ""

    new_names, values, nodes = {"": "", **fixed_names}, {*fixed_names.values()}, set[str]()
    for node in all_nodes(graph):
        node.name = free_name(_without_counter(node.name), nodes)
        for name in (*node.input, *node.output):
            if name not in new_names:
                new_names[name] = free_name(_without_counter(name), values)
    for value in (value for each in all_graphs(graph) for value in each.input):
        if value.name not in new_names:
            new_names[value.name] = free_name(_without_counter(value.name), values)
    rank = {name: position for position, name in enumerate(new_names)}
    used = {tensor.name: tensor for tensor in graph.initializer if tensor.name in rank}
    del graph.initializer[:]
    graph.initializer.extend(used[name] for name in sorted(used, key=rank.__getitem__))
    rename_values(graph, new_names)

    sizes: dict[str, str] = {}
    for each in all_graphs(graph):
        for value in (*each.input, *each.output, *each.value_info):
            for size in (size for size in value.type.tensor_type.shape.dim if size.dim_param):
                size.dim_param = sizes.setdefault(size.dim_param, f"size_{len(sizes)}")


def _without_counter(name: str) -> str:
    return plain_name(re.sub(r"__\d+", "", name))


def _sort_nodes(graph: Any) -> None:
    """Depth first from the outputs, which also drops any node that they do not need."""
    producers = {name: index for index, node in enumerate(graph.node) for name in node.output}
    order, seen = [], set()
    waiting = [(output.name, False) for output in reversed(graph.output)]
    while waiting:
        name, is_ready = waiting.pop()
        index = producers.get(name) if name else None
        if index is not None and is_ready:
            order.append(graph.node[index])
        elif index is not None and index not in seen:
            seen.add(index)
            node = graph.node[index]
            inner = [n for g in subgraphs(node) for child in all_nodes(g) for n in child.input]
            waiting += [(name, True), *((source, False) for source in [*node.input, *inner][::-1])]
    del graph.node[:]
    graph.node.extend(order)
