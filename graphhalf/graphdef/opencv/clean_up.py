"""Spelling out the common patterns that OpenCV resolves only when it has no text graph."""

import numpy as np

from graphhalf.graphdef.editing import make_constant
from graphhalf.graphdef.folding import ConstantEvaluator
from graphhalf.graphdef.reshapes import same_input, shape_after_batch, sliced_shape
from graphhalf.graphdef.schema import NodeDef
from graphhalf.graphdef.scopes import Scope, data_inputs

_SAME_AS_INPUT = 0  # in the shape of OpenCV's Reshape


def resolve_patterns(scope: Scope, evaluator: ConstantEvaluator) -> list[str]:
    """Edits the graph, which only OpenCV can read afterwards. Returns the Consts it added."""
    added = []
    for node in [node for node in scope.nodes.values() if node.op == "Reshape"]:
        if len(data_inputs(node)) != 2 or evaluator.is_constant(node.input[0]):
            continue
        sizes = shape_after_batch(scope, evaluator, node)
        if sizes == [-1] or _flattens(scope, evaluator, node):
            _become(scope, node, "Flatten", node.input[0])
        elif sizes:
            shape = scope.add(f"{node.name}/resolved_shape", "Const", [])
            batch = _SAME_AS_INPUT if -1 in sizes else -1
            make_constant(scope, shape, np.array([batch, *sizes], np.int32))
            scope.set_inputs(node, [node.input[0], shape.name])
            added.append(shape.name)
        elif logits := _logits_of_reshaped_softmax(scope, node):
            _become(scope, node, "Softmax", logits)
    for node in scope.nodes.values():
        if node.op == "RealDiv" and (logits := _logits_of_spelled_out_softmax(scope, node)):
            _become(scope, node, "Softmax", logits)
    return added


def _become(scope: Scope, node: NodeDef, op: str, source: str) -> None:
    node.op = op
    scope.set_inputs(node, [source])
    node.ClearField("attr")


def _flattens(scope: Scope, evaluator: ConstantEvaluator, reshape: NodeDef) -> bool:
    """[known_shape[0], -1] as tf.layers writes it, or [-1, prod(shape[1:])] as Keras 2 does."""
    pack = scope.origin(reshape, 1)
    if pack is None or pack.op != "Pack" or len(data_inputs(pack)) != 2:
        return False
    first, second = scope.origin(pack, 0), scope.origin(pack, 1)
    if first is not None and first.op == "StridedSlice" and evaluator.is_constant(first.name):
        shape, rest = evaluator.value(first.input[0]), evaluator.value(pack.input[1])
        batch = evaluator.value(first.name)
        if shape is None or batch is None or rest is None or not shape.size:
            return False
        return bool(rest.tolist() == -1 and batch.tolist() == shape.flat[0])
    batch = evaluator.value(pack.input[0])
    return (
        batch is not None
        and batch.tolist() == -1
        and second is not None
        and second.op == "Prod"
        and sliced_shape(scope, evaluator, second, 0, reshape) == (1, None)
    )


def _logits_of_reshaped_softmax(scope: Scope, reshape: NodeDef) -> str | None:
    """x, in Reshape(Softmax(Reshape(x, constant)), Shape(x)): the end of every Slim classifier."""
    softmax, shape = scope.origin(reshape, 0), scope.origin(reshape, 1)
    if softmax is None or shape is None or (softmax.op, shape.op) != ("Softmax", "Shape"):
        return None
    flat = scope.origin(softmax, 0)
    if flat is None or flat.op != "Reshape" or not scope.constant(scope.origin(flat, 1)):
        return None
    return flat.input[0] if same_input(scope, flat, shape) else None


def _logits_of_spelled_out_softmax(scope: Scope, division: NodeDef) -> str | None:
    """x, in e / Sum(e) with e = Exp(x - Max(x)). OpenCV's own layers cannot broadcast it."""
    exp, total = scope.origin(division, 0), scope.origin(division, 1)
    if exp is None or total is None or (exp.op, total.op) != ("Exp", "Sum"):
        return None
    shifted = scope.origin(exp, 0)
    if shifted is None or shifted.op != "Sub" or not same_input(scope, division, total):
        return None
    peak = scope.origin(shifted, 1)
    is_match = peak is not None and peak.op == "Max" and same_input(scope, shifted, peak)
    return shifted.input[0] if is_match else None
