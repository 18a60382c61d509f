"""Replaces what is computed from Consts alone with a Const."""

from collections.abc import Collection

from graphhalf.graphdef.ir.editing import make_constant
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import DT_BFLOAT16, DT_HALF
from graphhalf.graphdef.ir.scopes import Scope, attr, control_inputs
from graphhalf.graphdef.shapes.folding import ConstantEvaluator


def fold_constants(graph: Graph, io_names: Collection[str]) -> bool:
    """Replaces each computed constant that the rest of the graph reads with a Const."""
    scope, evaluator = graph.main, ConstantEvaluator(graph.main)
    folded = {
        name: values
        for name, node in scope.nodes.items()
        if node.op != "Const" and evaluator.is_constant(name) and not _has_control_flow(scope, name)
        if name in io_names
        or not all(evaluator.is_constant(e.node.name) for e in scope.readers(name))
        if attr(node, "T", "type") not in (DT_HALF, DT_BFLOAT16)  # they would come out as float32
        if (values := evaluator.value(name)) is not None
    }
    for name, values in folded.items():
        make_constant(scope, scope.nodes[name], values)
    return bool(folded)


def _has_control_flow(scope: Scope, name: str) -> bool:
    """Returns whether a control edge ties a Const behind this node to a loop or a branch."""
    return any(control_inputs(scope.nodes[n]) for n in scope.ancestors([name], data_only=True))
