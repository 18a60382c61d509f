"""The graph of Python objects that an object-based checkpoint was saved from."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from graphhalf.checkpoint import limits
from graphhalf.checkpoint.schema import MESSAGES

VARIABLE_ATTRIBUTE = "VARIABLE_VALUE"

Children = Sequence[Mapping[str, int]]
"""For each object, its children's numbers by name. The root is number 0."""

_OPTIMIZER_MARKS = (
    {"_iterations", "_variables"},
    {"iterations", "_variables"},  # early Keras 3
    {"iter", "learning_rate"},  # a legacy optimizer, which has no slots if it is plain SGD
    {"iter", "decay"},
)
_TRAINED_WEIGHTS = "_trainable_variables"
_METRIC_LISTS = ("metrics", "_metrics")


@dataclass(frozen=True)
class SavedValue:
    """What the object graph says about one key of the checkpoint."""

    is_variable: bool
    is_optimizer_state: bool
    is_metric: bool
    label: str
    """The name that the variable had in Python. It may be empty, and need not be unique."""


def saved_values(object_graph: bytes) -> dict[str, SavedValue]:
    """Parses an object graph, and returns what it says about each key of the checkpoint."""
    nodes = MESSAGES["TrackableObjectGraph"].FromString(object_graph).nodes
    if len(nodes) > limits.ENTRIES:
        raise ValueError(f"its object graph has more than {limits.ENTRIES:,} objects")
    children = [{child.local_name: child.node_id for child in node.children} for node in nodes]
    slots = {
        number: [slot.slot_variable_node_id for slot in node.slot_variables]
        for number, node in enumerate(nodes)
        if node.slot_variables
    }
    references = (*(named.values() for named in children), *slots.values())
    if not nodes or not all(0 <= n < len(nodes) for numbers in references for n in numbers):
        raise ValueError("its object graph refers to an object that it does not have")

    state, metrics = optimizer_state(children, slots), metric_state(children)
    return {
        attribute.checkpoint_key: SavedValue(
            is_variable=attribute.name == VARIABLE_ATTRIBUTE,
            is_optimizer_state=number in state,
            is_metric=number in metrics,
            label=attribute.full_name,
        )
        for number, node in enumerate(nodes)
        for attribute in node.attributes
    }


def optimizer_state(children: Children, slots: Mapping[int, Sequence[int]]) -> set[int]:
    """Returns the objects that belong to an optimizer and not to the model that it trains.

    The keys do not show this: Keras 3 may save every weight under its optimizer's list of them.
    """
    optimizers = set(slots) | {
        number
        for number, named in enumerate(children)
        if any(marks <= named.keys() for marks in _OPTIMIZER_MARKS)
    }

    def held_as(name: str) -> list[int]:
        return [children[number][name] for number in optimizers if name in children[number]]

    trained = _reachable(children, held_as(_TRAINED_WEIGHTS), avoiding=optimizers)
    model = trained | _reachable(children, [0], avoiding=optimizers)
    listed_state = _reachable(children, held_as("_variables")) - trained
    return (_reachable(children, optimizers) - model).union(listed_state, *slots.values())


def metric_state(children: Children) -> set[int]:
    """Returns the objects of Keras metrics, whose totals stay float32 in a model of any type."""
    lists = {named[name] for named in children for name in _METRIC_LISTS if name in named}
    means = {number for number, named in enumerate(children) if named.keys() == {"total", "count"}}
    others = _reachable(children, [0], avoiding=lists | means)
    return _reachable(children, lists | means) - others


def without_keys(object_graph: bytes, keys: Collection[str]) -> bytes:
    """Returns the object graph without the values of `keys`, so that no restore looks for them."""
    graph = MESSAGES["TrackableObjectGraph"].FromString(object_graph)
    gone = set()
    for number, node in enumerate(graph.nodes):
        if any(attribute.checkpoint_key in keys for attribute in node.attributes):
            node.ClearField("attributes")
            gone.add(number)
    for node in graph.nodes:
        children = [child for child in node.children if child.node_id not in gone]
        slots = [slot for slot in node.slot_variables if slot.slot_variable_node_id not in gone]
        del node.children[:], node.slot_variables[:]
        node.children.extend(children)
        node.slot_variables.extend(slots)
    return bytes(graph.SerializeToString())


def _reachable(
    children: Children, starts: Iterable[int], avoiding: Collection[int] = ()
) -> set[int]:
    reached: set[int] = set()
    pending = list(starts)
    while pending:
        number = pending.pop()
        if number not in reached and number not in avoiding:
            reached.add(number)
            pending.extend(children[number].values())
    return reached
