"""Replacing the calls and ops that OpenCV or tf2onnx cannot read with plainer ones."""

from collections.abc import Sequence

import numpy as np

from graphhalf.graphdef.freezing.in_tensorflow import optimised
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.schema import DT_FLOAT, NodeDef
from graphhalf.graphdef.scopes import Scope, attr, control_inputs, remove_attrs, scopes_of
from graphhalf.graphdef.storage.forms import add_constant

_BARS_TO_INLINING = ("_XlaMustCompile", "_noinline")  # Keras compiles grouped convolutions


def inline_calls(graph: Graph, ends: Sequence[str]) -> Graph:
    """Loops stay functions, which every tool reads better than Switch and Merge."""
    if not graph.proto.library.function:
        return graph
    for scope in scopes_of(graph).values():
        if scope.function is not None:
            remove_attrs(scope.function, *_BARS_TO_INLINING)
        for node in scope.nodes.values():
            remove_attrs(node, "_lower_using_switch_merge", *_BARS_TO_INLINING)
    return optimised(graph, ends, "function")


def lower_ops(scope: Scope) -> None:
    """Neither has a GELU's Erfc. OpenCV has Neg only in a PReLU, and takes c - x for x - c."""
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
            node.input.insert(1, _scalar(scope, node, -1))


def _become_difference(scope: Scope, node: NodeDef, constant: str, data: str) -> None:
    negated = _add(scope, node, "Mul", data, _scalar(scope, node, -1))
    node.op, node.input[:] = "AddV2", [negated, constant, *control_inputs(node)]


def _add(scope: Scope, beside: NodeDef, op: str, *inputs: str) -> str:
    node = scope.add(f"{beside.name}/{op}", op, inputs)
    node.attr["T"].type = DT_FLOAT
    return str(node.name)


def _scalar(scope: Scope, beside: NodeDef, value: float) -> str:
    return str(add_constant(scope, f"{beside.name}/scalar", np.array(value, "f4"), beside).name)
