"""Changes to a graph that keep its outputs. Each says whether it changed anything."""

from collections.abc import Callable, Iterable
from functools import wraps

from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.schema import DT_FLOAT, NodeDef
from graphhalf.graphdef.scopes import Scope, attr, data_inputs
from graphhalf.graphdef.shapes import Shapes

Rewrite = Callable[[Graph, Shapes], bool]
_Rule = Callable[[Scope, Shapes, NodeDef], bool]


def each_node(op_names: Iterable[str]) -> Callable[[_Rule], Rewrite]:
    """Makes a rewrite of a rule for one node, which sees only float32 data of known rank.

    That leaves out the loops and branches of TensorFlow 1, where no shape is known.
    """

    def decorate(rule: _Rule) -> Rewrite:
        @wraps(rule)
        def rewrite(graph: Graph, shapes: Shapes) -> bool:
            changes = [
                rule(graph.main, shapes, node)
                for node in graph.main.with_op(*op_names)
                if attr(node, "T", "type", DT_FLOAT) == DT_FLOAT
                if not shapes.is_constant(node.name) and shapes.of(node.name) is not None
                if all(shapes.of(source) is not None for source in data_inputs(node))
            ]
            return any(changes)

        return rewrite

    return decorate
