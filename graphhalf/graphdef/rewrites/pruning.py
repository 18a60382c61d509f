"""Removes the nodes and functions that the outputs do not need."""

from collections.abc import Sequence

from graphhalf.errors import UsageError
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import AttrValue, NodeDef, data_type_of
from graphhalf.graphdef.ir.scopes import Scope, node_name
from graphhalf.results import Input


def prune(graph: Graph, outputs: Sequence[str], inputs: Sequence[Input] = ()) -> bool:
    """Removes all that the outputs do not need. Each of `inputs` becomes a Placeholder first."""
    scope = graph.main
    for tensor in inputs:
        make_placeholder(scope, tensor)
    unused = scope.nodes.keys() - scope.ancestors(map(node_name, outputs))
    scope.remove(unused)
    return remove_unused_functions(graph) or bool(unused or inputs)


def pruned(graph: Graph, outputs: Sequence[str], inputs: Sequence[Input] = ()) -> Graph:
    """Returns a pruned copy of the graph."""
    prune(clone := graph.copy(), outputs, inputs)
    return clone


def make_placeholder(scope: Scope, tensor: Input) -> None:
    """Turns the node that `tensor` names into a Placeholder of its type and shape."""
    if ":" in tensor.name or any(edge.port for edge in scope.readers(tensor.name)):
        raise UsageError(f"--inputs {tensor.name}: that node has several outputs. Name another.")
    node = scope.nodes[tensor.name]
    node.op = "Placeholder"
    scope.set_inputs(node, [])
    node.ClearField("attr")
    node.ClearField("experimental_type")
    node.attr["dtype"].type = data_type_of(tensor.dtype)
    shape = node.attr["shape"].shape
    shape.unknown_rank = tensor.shape is None
    for size in tensor.shape or ():
        shape.dim.add(size=-1 if size is None else size)


def remove_unused_functions(graph: Graph) -> bool:
    """Removes the functions that no node calls, and returns whether there were any."""
    library = graph.proto.library
    functions = {function.signature.name: function for function in library.function}
    used, waiting = set(), list(graph.proto.node) if functions else []
    while waiting:
        for name in _names_called(waiting.pop()):
            if name in functions and name not in used:
                used.add(name)
                waiting += functions[name].node_def
    if functions:
        graph.keep_functions(used)
        gradients = [g for g in library.gradient if {g.function_name, g.gradient_func} <= used]
        del library.gradient[:], library.registered_gradients[:]
        library.gradient.extend(gradients)
    return len(used) < len(functions)


def _names_called(node: NodeDef) -> list[str]:
    names = [node.op]
    values: list[AttrValue] = list(node.attr.values())
    for value in values:  # grows as it goes: a function's attributes can name functions too
        functions = [value.func] if value.HasField("func") else value.list.func
        for function in functions:
            names.append(function.name)
            values += function.attr.values()
    return names
