"""Keeping each placeholder with a constant default as an ONNX input that has an initializer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx_ir as ir

from graphhalf.errors import InputError
from graphhalf.graphdef.inference import default_flags, for_inference
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import has_flag, remove_attrs
from graphhalf.graphdef.rewrites.pruning import prune
from graphhalf.graphdef.shapes.folding import ConstantEvaluator
from graphhalf.graphdef.signature import describe_input
from graphhalf.precision.floats import Array

_NAME_OF_A_TRAINING_FLAG = re.compile(r"(?<![a-z])train|(?<=is)train|learning_phase", re.IGNORECASE)


def detach_defaults(graph: Graph, io_names: Sequence[str]) -> dict[str, Array]:
    """Makes each optional input a plain placeholder, and returns the defaults by name.

    A flag that switches training on is no input of a deployed model, and becomes its default.
    """
    scope = graph.main
    for name, value in default_flags(scope, but=()).items():
        if _NAME_OF_A_TRAINING_FLAG.search(name) or _enables_training(graph, name, value, io_names):
            node = scope.nodes[name]
            node.op = "Identity"
            node.attr["T"].CopyFrom(node.attr["dtype"])
            remove_attrs(node, "dtype", "shape")

    evaluator, defaults, inputs = ConstantEvaluator(scope), {}, []
    for node in scope.with_op("PlaceholderWithDefault"):
        if (default := evaluator.value(node.input[0])) is None:
            raise InputError(
                f"{graph.label}: ONNX cannot hold the default of the input {node.name}. "
                "Name it with --inputs and feed it, or write a .pb."
            )
        defaults[node.name], tensor = default, describe_input(scope, node.name)
        inputs.append(replace(tensor, shape=tensor.shape or (None,) * default.ndim))
    prune(graph, [*io_names, *defaults], inputs)
    return defaults


def attach_defaults(model: ir.Model, defaults: Mapping[str, Array]) -> None:
    """Gives each optional input its initializer, and lists it after those that must be fed."""
    for value in [value for value in model.graph.inputs if value.name in defaults]:
        model.graph.inputs.remove(value)
        model.graph.inputs.append(value)
        value.const_value = ir.tensor(defaults[value.name or ""], name=value.name)
        model.graph.register_initializer(value)


def _enables_training(graph: Graph, name: str, default: Array, io_names: Sequence[str]) -> bool:
    """Whether the flag's default avoids dropout, or a batch norm that uses the batch itself."""
    count = _training_ops(graph)
    return count > 0 and _training_ops(for_inference(graph, {name: default}, io_names)) < count


def _training_ops(graph: Graph) -> int:
    nodes = (node for scope in graph.scopes.values() for node in scope.nodes.values())
    return sum("Random" in node.op or has_flag(node, "is_training") for node in nodes)
