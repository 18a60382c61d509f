"""Writes Erfc, Neg and a constant minus a tensor with a Mul by -1.

Neither OpenCV nor tf2onnx has a GELU's Erfc. OpenCV has Neg only in a PReLU, and takes c - x for
x - c.
"""

import numpy as np

from graphhalf.graphdef.editing import add_constant
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.schema import DT_FLOAT, NodeDef
from graphhalf.graphdef.scopes import Scope, attr, control_inputs


def negate_by_multiplying(graph: Graph) -> bool:
    scope, size = graph.main, len(graph.main.nodes)
    framed = scope.descendants(n for n, node in scope.nodes.items() if node.op == "Enter")
    for node in [node for name, node in scope.nodes.items() if name not in framed]:
        if attr(node, "T", "type") != DT_FLOAT:
            continue
        if node.op == "Erfc":
            erf = _add(scope, node, "Erf", node.input[0])
            _become_difference(scope, node, _scalar(scope, node, 1), erf)
        elif node.op == "Sub" and scope.constant(scope.producer(node, 0)):
            _become_difference(scope, node, *node.input[:2])
        elif node.op == "Neg" and all(edge.node.op != "Relu" for edge in scope.readers(node.name)):
            node.op = "Mul"
            scope.set_inputs(node, [node.input[0], _scalar(scope, node, -1), *node.input[1:]])
    return len(scope.nodes) > size


def _become_difference(scope: Scope, node: NodeDef, constant: str, data: str) -> None:
    negated = _add(scope, node, "Mul", data, _scalar(scope, node, -1))
    node.op = "AddV2"
    scope.set_inputs(node, [negated, constant, *control_inputs(node)])


def _add(scope: Scope, beside: NodeDef, op: str, *inputs: str) -> str:
    node = scope.add(f"{beside.name}/{op}", op, inputs)
    node.attr["T"].type = DT_FLOAT
    return node.name


def _scalar(scope: Scope, beside: NodeDef, value: float) -> str:
    return add_constant(scope, f"{beside.name}/scalar", np.array(value, "f4"), beside).name
