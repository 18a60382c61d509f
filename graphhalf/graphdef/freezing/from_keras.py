"""Freezing a Keras model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphhalf.core.running import Feed
from graphhalf.errors import InputError, reraised_as
from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow, rename_nodes
from graphhalf.graphdef.freezing.names import Frozen, valid_name
from graphhalf.graphdef.freezing.obstacles import check_freezable
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.reference import Unfrozen, with_inputs_set
from graphhalf.graphdef.rewrites.names import grant_free_names
from graphhalf.precision.floats import Array
from graphhalf.runtimes.side_effects import EXPORT_WITHOUT_IT, has_side_effects, remove_side_effects
from graphhalf.support import private_tensorflow
from graphhalf.support.optional import require


def freeze_keras(model: Any, label: str, shapes: Mapping[str, Sequence[int]]) -> Frozen:
    """Freezes a Keras model, and returns its graph with a way to run the unfrozen model.

    `shapes` gives the input of a subclassed model, which does not record its own.
    """
    tf = require("tensorflow", "Freezing a Keras model")
    if getattr(model, "inputs", None):
        inputs = [valid_name(tensor.name) for tensor in model.inputs]
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in model.inputs]
    elif len(shapes) == 1 and model.built:
        inputs = [name or "input" for name in shapes]
        specs = [tf.TensorSpec(shape, tf.float32) for shape in shapes.values()]
    else:
        raise InputError(
            f"{label} does not record its inputs. Call it once and give the shape of its one "
            "input, or wrap it as keras.Model(inputs, model(inputs))."
        )

    def forward(*values: Any) -> Any:
        nested = tf.nest.pack_sequence_as(model.input, values) if len(values) > 1 else values[0]
        return model(nested, training=False)

    with reraised_as(InputError, f"{label}: it cannot be frozen: {{}}. Export a SavedModel."):
        traced = tf.function(forward).get_concrete_function(*specs)
        is_pure = not has_side_effects(graph_def := traced.graph.as_graph_def())
        check_freezable(_without_side_effects(label, graph_def, traced))
        frozen = private_tensorflow.variables_to_constants(traced)
    structure = traced.structured_outputs
    keys = sorted(structure) if isinstance(structure, dict) else getattr(model, "output_names", [])
    if len(set(keys)) != len(frozen.outputs):
        keys = [f"output_{index}" for index in range(len(frozen.outputs))]
    outputs = [valid_name(key) for key in keys]

    def call(feed: Feed) -> Mapping[str, Array]:
        values = [tf.cast(feed[name], spec.dtype) for name, spec in zip(inputs, specs, strict=True)]
        return dict(zip(outputs, map(np.asarray, tf.nest.flatten(forward(*values))), strict=True))

    graph = _without_side_effects(label, frozen.graph.as_graph_def(), frozen)
    _name_after_variables(graph, traced, model.variables)
    fed, fetched = (
        [tensor.name for tensor in io_names] for io_names in (frozen.inputs, frozen.outputs)
    )
    rename_nodes(
        graph, dict(zip(inputs, fed, strict=True)), dict(zip(outputs, fetched, strict=True))
    )
    if is_pure:
        return graph, Unfrozen(tuple(outputs), call)
    # Keras would run the ops that were skipped, so the graph before its rewrites stands in for it.
    return graph, with_inputs_set(graph.copy(), outputs, {})


def _without_side_effects(label: str, graph_def: Any, function: Any) -> Graph:
    """Returns the graph of a concrete function, less the ops that reach outside the process."""
    fed, fetched = ([x.name for x in io_names] for io_names in (function.inputs, function.outputs))
    # An assignment must stay, even if no output waits for it, so that the model is refused.
    fetched += [f"^{op.name}" for op in function.graph.control_outputs]
    remove_side_effects(graph_def, fetched, fed, label=label, remedy=EXPORT_WITHOUT_IT)
    return from_tensorflow(label, graph_def)


def _name_after_variables(graph: Graph, traced: Any, variables: Sequence[Any]) -> None:
    """Renames each frozen variable after its Keras variable.

    TensorFlow names it after the op that first read it, which tells a user little.
    """
    paths = {id(each.handle): valid_name(getattr(each, "path", each.name)) for each in variables}
    candidates = (
        (placeholder.op.name, path)
        for handle, placeholder in traced.graph.captures
        if (path := paths.get(id(handle)))
    )
    grant_free_names(graph, candidates)
