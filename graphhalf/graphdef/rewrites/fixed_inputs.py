"""Replaces a placeholder, such as a training flag, with one value."""

from collections.abc import Mapping

from graphhalf.graphdef.ir.editing import make_constant
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.precision.floats import Array


def fix_inputs(graph: Graph, values: Mapping[str, Array]) -> bool:
    """Replaces each placeholder that `values` names with a Const of that value."""
    for name, value in values.items():
        make_constant(graph.main, graph.main.nodes[name], value)
    return bool(values)
