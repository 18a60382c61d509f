"""Telling the optional inputs of an ONNX model from the weights that old exports list as inputs.

An input that has an initializer is optional: the initializer is its default. But the format once
required every initializer to be an input, and some exporters went on listing them all.
"""

import onnx_ir as ir

from graphhalf.onnx.values import FIRST_WITH_PLAIN_INITIALIZERS
from graphhalf.onnx.weights import find_weights
from graphhalf.precision.codecs import FLOAT32


def inputs_with_defaults(graph: ir.Graph) -> frozenset[str]:
    """Returns the names of the inputs that have an initializer."""
    return frozenset(value.name or "" for value in graph.inputs if value.is_initializer())


def find_optional_inputs(model: ir.Model) -> frozenset[str]:
    """Returns the names of the inputs that a caller may feed or leave out."""
    names = inputs_with_defaults(model.graph)
    return frozenset() if not names or _lists_every_weight(model) else names


def _lists_every_weight(model: ir.Model) -> bool:
    if model.ir_version < FIRST_WITH_PLAIN_INITIALIZERS:
        return True
    weights = [*find_weights(model)]
    listed = [weight for weight in weights if weight.value.is_graph_input()]
    others = [weight for weight in weights if not weight.value.is_graph_input()]
    stored = model.graph.initializers
    if any(weight.stored_as is not FLOAT32 or weight.value.name in stored for weight in others):
        return False
    # Such an export can have a few Constant nodes too, but those are not the bulk of the model.
    is_bulk = sum(weight.count for weight in listed) > sum(weight.count for weight in others)
    return is_bulk and any(weight.role == "kernel" for weight in listed)
