"""Folding constants with Grappler, without letting it regroup arithmetic on extreme numbers.

Grappler turns (x * a) * b into x * (a * b), and x / a into x * (1 / a). That is mere rounding for
ordinary numbers. With extreme ones the new constant overflows or vanishes, so Grappler is shown a
Placeholder in their place.
"""

from collections.abc import Sequence

from graphhalf.graphdef.freezing.in_tensorflow import optimized
from graphhalf.graphdef.ir.editing import make_constant
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import Scope, control_inputs, data_inputs
from graphhalf.graphdef.rewrites.pruning import make_placeholder
from graphhalf.precision.floats import Array
from graphhalf.results import Input

_ORDINARY_SIZES = {
    **dict.fromkeys(("Div", "Mul", "RealDiv"), (1e-18, 1e18)),  # two of them still fit in float32
    **dict.fromkeys(("Add", "AddV2", "Sub"), (0.0, 2.0**22)),  # a larger one rounds x to integers
}


def fold_with_grappler(graph: Graph, io_names: Sequence[str]) -> Graph:
    """Returns a new graph in which constants are folded, and loops and functions are simplified."""
    hidden = _hide_extreme_scalars((graph := graph.copy()).main)
    graph = optimized(graph, io_names, "constfold", "loop", "function")
    for name in hidden.keys() & graph.main.nodes.keys():
        make_constant(graph.main, graph.main.nodes[name], hidden[name])
    return graph


def _hide_extreme_scalars(scope: Scope) -> dict[str, Array]:
    """Replaces each extreme scalar operand with a Placeholder, and returns the values by name."""
    hidden = {}
    computed = scope.descendants(node.name for node in scope.with_op("Placeholder"))
    for node in (node for node in scope.with_op(*_ORDINARY_SIZES) if node.name in computed):
        least, most = _ORDINARY_SIZES[node.op]
        for position in range(len(data_inputs(node))):
            stored = scope.constant(scope.producer(node, position))
            if not stored or (stored.dtype, stored.count) != ("float32", 1):
                continue
            size = abs((values := stored.values()).item())
            if size == 0 or least <= size < most or control_inputs(stored.node):
                continue
            name = scope.add(f"{node.name}/scalar", "Placeholder", []).name
            make_placeholder(scope, Input(name, "float32", values.shape))
            scope.set_inputs(node, [*node.input[:position], name, *node.input[position + 1 :]])
            hidden[name] = values
    return hidden
