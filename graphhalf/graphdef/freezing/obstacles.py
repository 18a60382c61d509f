"""Refusing models that TensorFlow would silently freeze into a graph that cannot work."""

import re

from graphhalf.errors import InputError
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.support.private_tensorflow import op_definition

_ASSIGNMENT = (
    r".*Assign.*|(Resource)?(Scatter(Nd)?(Add|Sub|Mul|Div|Min|Max|Update)|CountUpTo)"
    r"|(Resource)?(Sparse)?Apply[A-Z].*"
)
_OBSTACLES = {
    _ASSIGNMENT: (
        "keeps state: it assigns to its variables as it runs, and a frozen graph has none",
        "If only training does so, fix its flag with --set-input. Else export it for inference, "
        "with any state as inputs and outputs.",
    ),
    r".*(HashTable|LookupTable).*": (
        "uses a lookup table, which a frozen graph cannot fill",
        "Export the part after the lookup, and look up in your own code.",
    ),
}


def keeps_state(graph: Graph) -> bool:
    """Returns whether the graph has an op that assigns to a variable."""
    present = {node.op for scope in graph.scopes.values() for node in scope.node_list}
    return any(re.fullmatch(_ASSIGNMENT, op) for op in present - graph.scopes.keys())


def check_freezable(graph: Graph) -> None:
    """Raises InputError for state, a lookup table or a custom op. Prune the graph first."""
    scopes = graph.scopes
    examples = {node.op: name for scope in scopes.values() for name, node in scope.nodes.items()}
    for op in sorted(examples.keys() - scopes.keys()):
        for pattern, (problem, remedy) in _OBSTACLES.items():
            if re.fullmatch(pattern, op):
                raise InputError(f"{graph.label} {problem} ({op} at {examples[op]}). {remedy}")
        if op_definition(op) is None:
            raise InputError(
                f"{graph.label} uses the custom op {op}, which this TensorFlow does not know. "
                "Export it without that op, or load the op's library and use the Python API."
            )
