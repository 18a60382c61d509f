"""Finding the variables of a `tf.train.Checkpoint`, a `tf.Module` or a Keras model."""

import sys
from typing import Any, NamedTuple

from graphhalf.checkpoint.object_graph import metric_state, optimizer_state
from graphhalf.support.optional import require


class LiveVariable(NamedTuple):
    """A variable of the model in memory, with its path from the root object."""

    path: str
    variable: Any
    is_required: bool
    """False for what a model can start afresh: optimizer state, metrics and the save counter."""

    @property
    def name(self) -> str:
        """The name that a name-based checkpoint would give it."""
        return str(getattr(self.variable, "path", self.variable.name)).removesuffix(":0")


def is_variable(candidate: Any) -> bool:
    """Returns whether an object is a variable. Keras 3's and sharded ones are no `tf.Variable`."""
    return all(hasattr(type(candidate), name) for name in ("assign", "dtype", "shape"))


def live_variables(root: Any) -> list[LiveVariable]:
    """Returns every variable that can be reached from `root`."""
    children_of = require("tensorflow").train.TrackableView.children
    objects, paths, numbers = [root], [""], {id(root): 0}
    children: list[dict[str, int]] = []
    for parent, path in zip(objects, paths, strict=True):  # both grow as the walk goes on
        named = {} if is_variable(parent) else children_of(parent)
        for name, child in named.items():
            if numbers.setdefault(id(child), len(objects)) == len(objects):
                objects.append(child)
                paths.append(f"{path}/{name}" if path else name)
        children.append({name: numbers[id(child)] for name, child in named.items()})

    optional = optimizer_state(children, slots={}) | metric_state(children)
    optional.update(named["save_counter"] for named in children if "save_counter" in named)
    tracked = [
        LiveVariable(paths[number], candidate, number not in optional)
        for number, candidate in enumerate(objects)
        if is_variable(candidate)
    ]
    return tracked + _untracked_weights(objects, numbers)


def _untracked_weights(objects: list[Any], tracked: dict[int, int]) -> list[LiveVariable]:
    """Returns the Keras 3 weights that TensorFlow misses because no attribute holds them."""
    layer_type = getattr(sys.modules.get("keras"), "Layer", ())
    layers = (layer for layer in objects if isinstance(layer, layer_type))
    weights = {id(weight): weight for layer in layers for weight in layer.weights}
    return [
        LiveVariable(weight.path, weight, is_required=True)
        for identity, weight in weights.items()
        if identity not in tracked
    ]
