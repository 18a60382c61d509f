"""Removing nodes."""

from collections.abc import Collection, Sequence

from graphhalf.errors import UsageError
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.schema import AttrValue, NodeDef, data_type_of
from graphhalf.graphdef.scopes import Scope, node_name
from graphhalf.graphdef.signature import Input


def prune(graph: Graph, outputs: Sequence[str], inputs: Sequence[Input] = ()) -> Graph:
    """A copy with only what `outputs` need, in which each of `inputs` is a Placeholder."""
    pruned = graph.copy()
    scope = Scope(pruned)
    for tensor in inputs:
        _make_placeholder(scope, tensor)
    remove_nodes(scope, scope.nodes.keys() - scope.ancestors(map(node_name, outputs)))
    remove_unused_functions(pruned)
    return pruned


def _make_placeholder(scope: Scope, tensor: Input) -> None:
    if ":" in tensor.name or any(edge.port for edge in scope.readers(tensor.name)):
        raise UsageError(f"--inputs {tensor.name}: that node has several outputs. Name another.")
    node = scope.nodes[tensor.name]
    node.op = "Placeholder"
    for field in ("input", "attr", "experimental_type"):
        node.ClearField(field)
    node.attr["dtype"].type = data_type_of(tensor.dtype)
    shape = node.attr["shape"].shape
    shape.unknown_rank = tensor.shape is None
    for size in tensor.shape or ():
        shape.dim.add(size=-1 if size is None else size)


def remove_nodes(scope: Scope, names: Collection[str]) -> None:
    """Afterwards the scope's index is stale: make a new one."""
    if not names:
        return
    kept = [node for node in scope.node_list if node.name not in names]
    gone = {f"loc:@{name}".encode() for name in names}
    for node in kept:
        if "_class" in node.attr:  # TensorFlow refuses colocation with a node that is missing
            partners = node.attr["_class"].list.s
            partners[:] = [partner for partner in partners if partner not in gone]
            if not partners:
                del node.attr["_class"]
    del scope.node_list[:]
    scope.node_list.extend(kept)


def remove_unused_functions(graph: Graph) -> None:
    library = graph.proto.library
    functions = {function.signature.name: function for function in library.function}
    if not functions:
        return
    used, waiting = set(), list(graph.proto.node)
    while waiting:
        for name in _names_called(waiting.pop()):
            if name in functions and name not in used:
                used.add(name)
                waiting += functions[name].node_def
    gradients = [g for g in library.gradient if {g.function_name, g.gradient_func} <= used]
    library.Clear()
    library.function.extend(function for name, function in functions.items() if name in used)
    library.gradient.extend(gradients)


def _names_called(node: NodeDef) -> list[str]:
    names = [node.op]
    values: list[AttrValue] = list(node.attr.values())
    for value in values:  # grows as it goes: a function's attributes can name functions too
        for function in [value.func] if value.HasField("func") else value.list.func:
            names.append(function.name)
            values += function.attr.values()
    return names
