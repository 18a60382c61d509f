"""Writes Erfc, Neg and a constant minus a tensor with a Mul by -1.

Neither OpenCV nor tf2onnx has a GELU's Erfc. OpenCV has Neg only in a PReLU, and takes c - x for
x - c.

1 - Erf(x) loses the small values of Erfc(x), so only the Erfc of a GELU is written so. There it
gives the usual definition of a GELU.
"""

import numpy as np

from graphhalf.graphdef.ir.editing import add_constant
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.matching import match
from graphhalf.graphdef.ir.schema import DT_FLOAT, NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, control_inputs, data_inputs, node_name


def negate_by_multiplying(graph: Graph) -> bool:
    """Rewrites the Erfc of a GELU, Neg and a constant minus a tensor, outside loops."""
    scope, size = graph.main, len(graph.main.nodes)
    framed = scope.descendants(n for n, node in scope.nodes.items() if node.op == "Enter")
    for node in [node for name, node in scope.nodes.items() if name not in framed]:
        if attr(node, "T", "type") != DT_FLOAT:
            continue
        if node.op == "Erfc" and _is_in_gelu(scope, node):
            erf = _add(scope, node, "Erf", node.input[0])
            _become_difference(scope, node, _scalar(scope, node, 1), erf)
        elif node.op == "Sub" and scope.constant(scope.producer(node, 0)):
            _become_difference(scope, node, *node.input[:2])
        elif node.op == "Neg" and all(edge.node.op != "Relu" for edge in scope.readers(node.name)):
            node.op = "Mul"
            scope.set_inputs(node, [node.input[0], _scalar(scope, node, -1), *node.input[1:]])
    return len(scope.nodes) > size


def _is_in_gelu(scope: Scope, erfc: NodeDef) -> bool:
    """Returns whether an Erfc serves only in x * Erfc(x), apart from constant factors."""
    x, product = _unscaled(scope, erfc.input[0]), erfc
    for _ in scope.nodes:  # a damaged graph may have a cycle
        edge = scope.only_reader(product.name)
        if edge is None or edge.node.op != "Mul":
            break
        product, factor = edge.node, edge.node.input[1 - edge.position]
        if not _is_stored(scope, factor):
            return _unscaled(scope, factor) == x
    return False


def _unscaled(scope: Scope, reference: str) -> str:
    """Follows a tensor back past copies, negations and constant factors."""
    for _ in scope.nodes:
        node = scope.nodes[node_name(reference)]
        sources = [x for x in data_inputs(node) if not _is_stored(scope, x)]
        if node.op not in ("Identity", "Mul", "Neg", "RealDiv") or len(sources) != 1:
            break
        if node.op == "RealDiv" and sources[0] != node.input[0]:
            break
        reference = sources[0]
    return reference.removesuffix(":0")


def _is_stored(scope: Scope, reference: str) -> bool:
    node = scope.nodes[node_name(reference)]
    return node.op == "Const" or match(scope, node, ("Cast|Identity|Sqrt", "#")) is not None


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
