"""What a graph's structure says about its outputs."""

import re
from collections.abc import Sequence

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, control_inputs, node_name
from graphhalf.graphdef.signature import likely_outputs

RESHAPES = ops.op_set("Flatten Identity Reshape Squeeze")
SCORING = ops.op_set("Sigmoid Softmax")
_HEAD_OPS = RESHAPES | SCORING | ops.ADDITIONS | ops.BATCH_NORMS | {"ConcatV2", "Transpose"}
_LONGEST_CHAIN = 100


def outputs_to_compare(scope: Scope, inputs: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns the tensors that a check should compare, and warnings about that choice.

    They are the likely outputs, or the tensors before an ArgMax or non-maximum suppression, whose
    results jump with a small error.
    """
    outputs = [_before_argmax(scope, name) for name in likely_outputs(scope, inputs)]
    unstable = after_suppression(scope)
    heads = raw_heads(scope) if unstable.intersection(outputs) else []
    if not heads:
        return list(dict.fromkeys(outputs)), []
    warning = (
        "Detections come in an unstable order, so the error is that of the outputs before "
        "non-maximum suppression. --outputs chooses others."
    )
    return list(dict.fromkeys([n for n in outputs if n not in unstable] + heads)), [warning]


def after_suppression(scope: Scope) -> set[str]:
    """Returns the names of the non-maximum suppression nodes, and of all nodes after them."""
    return scope.descendants(
        name
        for name, node in scope.nodes.items()
        if "NonMaxSuppression" in node.op or node.op == "DetectionOutput"
    )


def raw_heads(scope: Scope) -> list[str]:
    """Returns the nodes that give a detector's raw boxes and scores, before they are decoded."""
    unstable = after_suppression(scope)
    layers = [
        node
        for node in scope.nodes.values()
        if node.op in ops.CONVOLUTIONS | ops.MATRIX_PRODUCTS and node.name not in unstable
    ]
    inner = scope.ancestors((node_name(n.input[0]) for n in layers if n.input), data_only=True)
    heads = []
    for node in (node for node in layers if node.name not in inner):
        kernel = scope.origin(node, 1)
        if kernel is None or kernel.op in ("Enter", "Switch") or control_inputs(kernel):
            continue  # in a loop or a branch, where a runtime cannot be asked for it
        for _ in range(_LONGEST_CHAIN):
            readers = [edge.node for edge in scope.readers(node.name) if edge.node.op != "Shape"]
            if len(readers) != 1 or readers[0].op not in _HEAD_OPS:
                break
            node = readers[0]
        heads.append(node.name)
    return list(dict.fromkeys(heads))


def is_class_scores(scope: Scope, name: str) -> bool:
    """Returns whether a tensor's name or the ops around it suggest that it holds class scores."""
    if re.search("logit|softmax|prob|predict(?!or)", name, re.IGNORECASE):
        return True
    if any(edge.node.op == "ArgMax" for edge in scope.readers(node_name(name))):
        return True
    chain = chain_back(scope, name, RESHAPES | ops.ADDITIONS)
    return bool(chain) and chain[-1].op in ("ArgMax", "LogSoftmax", "MatMul", "Softmax")


def is_sigmoid(scope: Scope, name: str) -> bool:
    """Returns whether a tensor is the output of a Sigmoid, perhaps reshaped."""
    return any(node.op == "Sigmoid" for node in chain_back(scope, name, RESHAPES))


def _before_argmax(scope: Scope, name: str) -> str:
    chain = chain_back(scope, name, RESHAPES | {"Cast"})
    is_choice = chain[-1].op == "ArgMax" and chain[-1].input
    return chain[-1].input[0].removesuffix(":0") if is_choice else name


def chain_back(scope: Scope, name: str, through: frozenset[str]) -> list[NodeDef]:
    """Returns the node and those that its data comes from, up to the first op not in `through`."""
    chain: list[NodeDef] = []
    node = scope.nodes.get(node_name(name))
    while node is not None and len(chain) < _LONGEST_CHAIN:
        chain.append(node)
        if node.op not in through:
            break
        sources = [scope.producer(node, position) for position in (0, 1)]
        if node.op == "Maximum":  # a leaky ReLU is named after its Mul
            sources.sort(key=lambda source: source is None or source.op != "Mul")
        elif node.op in ops.ADDITIONS and scope.constant(scope.origin(node, 0)):
            sources.reverse()
        node = sources[0]
    return chain
