"""Rewrites that keep a graph's outputs. Each returns whether it changed anything."""

from collections.abc import Callable, Iterable
from functools import wraps

from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import DT_FLOAT, NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import Shape

Rewrite = Callable[[Graph, Shapes], bool]
_Rule = Callable[[Scope, Shapes, NodeDef], bool]
_TYPE_ATTRS = ("T", "Ta", "Tb", "Tout")


def each_node(op_names: Iterable[str]) -> Callable[[_Rule], Rewrite]:
    """Makes a decorator that applies a rule to each such node with float32 data of known rank.

    That leaves out the loops and branches of TensorFlow 1, where no shape is known. It also leaves
    out tensors with a size that is fixed at zero, beside which a Reshape cannot use -1.
    """

    def decorate(rule: _Rule) -> Rewrite:
        @wraps(rule)
        def rewrite(graph: Graph, shapes: Shapes) -> bool:
            changes = [
                rule(graph.main, shapes, node)
                for node in graph.main.with_op(*op_names)
                if all(attr(node, key, "type", DT_FLOAT) == DT_FLOAT for key in _TYPE_ATTRS)
                if not shapes.is_constant(node.name)
                if all(_has_values(shapes.of(x)) for x in (node.name, *data_inputs(node)))
            ]
            return any(changes)

        return rewrite

    return decorate


def _has_values(shape: Shape | None) -> bool:
    return shape is not None and 0 not in shape
