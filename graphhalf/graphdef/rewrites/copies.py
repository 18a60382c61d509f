"""Bypasses Identity nodes and other copies, and drops control edges.

Without state, a control edge matters only where it puts a node in a loop or a branch.
"""

from collections.abc import Collection

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import control_inputs, data_inputs, node_name, port_of

_COPIES = ops.op_set("Identity IdentityN Snapshot StopGradient")


def bypass_copies(graph: Graph, io_names: Collection[str], has_state: bool = False) -> bool:
    """Makes each node read the source of a copy. Copies in `io_names` are still read."""
    scope, is_changed = graph.main, False
    framed = scope.descendants(n for n, node in scope.nodes.items() if node.op in ops.FRAME_STARTS)
    waits = has_state or bool(framed)

    def past_copies(reference: str) -> str:
        for _ in scope.nodes:  # a damaged graph may have a cycle
            source = scope.nodes[node_name(reference)]
            if source.op not in _COPIES or port_of(reference) >= len(data_inputs(source)):
                break
            if (
                source.name in framed
                or source.name in io_names
                or (waits and control_inputs(source))
            ):
                break
            reference = source.input[port_of(reference)]
        return reference

    for node in scope.node_list:
        inputs = [*map(past_copies, data_inputs(node)), *(control_inputs(node) if waits else ())]
        if inputs != node.input:
            scope.set_inputs(node, inputs)
            is_changed = True
    return is_changed
