"""Finding and replacing the constants of an ONNX model, wherever they are stored."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import onnx_ir as ir

from graphhalf.onnx.messages import is_sparse

FIRST_WITH_PLAIN_INITIALIZERS = 4
_GRAPH_TYPES = (ir.AttributeType.GRAPH, ir.AttributeType.GRAPHS)


def graphs_of(model: ir.Model) -> Iterator[ir.Graph]:
    """Yields the main graph, the body of each function, and all their loops and branches."""
    for root in (model.graph, *(function.graph for function in model.functions.values())):
        yield from _with_subgraphs(root)


def _with_subgraphs(graph: ir.Graph) -> Iterator[ir.Graph]:
    """Several times faster than `Graph.subgraphs`, with the same order."""
    yield graph
    for node in graph:
        for attribute in node.attributes.data.values():
            if attribute.type in _GRAPH_TYPES and not attribute.is_ref():
                is_one = attribute.type == ir.AttributeType.GRAPH
                for inner in [attribute.value] if is_one else attribute.value:
                    yield from _with_subgraphs(inner)


def values_of(model: ir.Model) -> list[ir.Value]:
    """Returns every value of the model, in an order that is the same for a clone."""
    return [
        value
        for graph in graphs_of(model)
        for values in (graph.inputs, graph.initializers.values(), *(n.outputs for n in graph))
        for value in values
    ]


def value_names(model: ir.Model) -> set[str]:
    """Returns the names of all values of the model."""
    return {value.name or "" for value in values_of(model)}


def stored_tensor(value: ir.Value | None) -> ir.TensorProtocol | None:
    """Returns the dense tensor of an initializer or a Constant node, or else None."""
    if value is None:
        return None
    if (node := value.producer()) is None:
        tensor = value.const_value
        return None if tensor is None or is_sparse(tensor) else tensor
    attribute = node.attributes.get("value") if node.op_type == "Constant" else None
    return attribute.as_tensor() if attribute and not attribute.is_ref() else None


def add_constant(
    model: ir.Model, graph: ir.Graph, value: ir.Value, nodes: list[ir.Node]
) -> ir.Value:
    """Adds a constant to a graph, and returns the value that its readers should use.

    It becomes an initializer, which before IR version 4 is an input too. Where the graph can have
    no initializer, a Constant node is appended to `nodes`.
    """
    is_old = model.ir_version < FIRST_WITH_PLAIN_INITIALIZERS
    tensor = value.const_value
    assert tensor is not None
    in_function = any(graph is function.graph for function in model.functions.values())
    if in_function or (is_old and graph is not model.graph):
        nodes.append(node := ir.node("Constant", [], {"value": tensor}, name=""))
        node.outputs[0].name = value.name
        return node.outputs[0]
    graph.register_initializer(value)
    if is_old:
        value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
        graph.inputs.append(value)
    return value


def remove_if_unread(value: ir.Value) -> None:
    """Removes a value that nothing reads, and then its sources that nothing else reads."""
    if value.uses() or value.is_graph_output() or (graph := value.graph) is None:
        return
    if node := value.producer():
        sources = list(filter(None, node.inputs))
        graph.remove(node, safe=True)
        for source in sources:
            remove_if_unread(source)
    elif value.is_initializer():
        if value.is_graph_input():
            graph.inputs.remove(value)
        del graph.initializers[value.name or ""]


@contextmanager
def hidden(nodes: Iterable[ir.Node]) -> Iterator[None]:
    """Gives these nodes an unknown op for a while, so that a library's pass leaves them alone."""
    ops = {node: node.op_type for node in nodes}
    for node in ops:
        node.op_type = "Hidden"
    try:
        yield
    finally:
        for node, op in ops.items():
            node.op_type = op


def read_by(node: ir.Node) -> list[ir.Value]:
    """Returns a node's inputs, and those of the nodes in its loops and branches."""
    inner = (x.as_graph() for x in node.attributes.values() if x.type == x.type.GRAPH)
    readers = [node, *(child for each in inner for child in each.all_nodes())]
    return [source for each in readers for source in each.inputs if source]
