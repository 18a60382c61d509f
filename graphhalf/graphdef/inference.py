"""Fixing inputs that only training varies, and dropping what only training needs."""

from collections.abc import Container, Mapping, Sequence

import numpy as np

from graphhalf.errors import UsageError, did_you_mean
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import Scope, control_inputs, data_inputs, node_name
from graphhalf.graphdef.rewrites.branches import take_constant_branches
from graphhalf.graphdef.rewrites.copies import bypass_copies
from graphhalf.graphdef.rewrites.dropout import remove_idle_dropout
from graphhalf.graphdef.rewrites.fixed_inputs import fix_inputs
from graphhalf.graphdef.rewrites.pruning import prune
from graphhalf.graphdef.signature import describe_input, plain_name
from graphhalf.precision.floats import Array
from graphhalf.support.text import listed, shape_text

PLACEHOLDERS = ("Placeholder", "PlaceholderWithDefault")
_USES_OF_A_SETTING = {("Add", 0), ("AddV2", 0), ("GreaterEqual", 1), ("RealDiv", 1), ("Sub", 1)}


def checked_values(scope: Scope, settings: Mapping[str, float]) -> dict[str, Array]:
    """Returns the values of `--set-input`, each in the type of its placeholder."""
    known, values = [node.name for node in scope.with_op(*PLACEHOLDERS)], {}
    for key, number in settings.items():
        if (name := plain_name(key)) not in known:
            hint = did_you_mean(name, known) or f" It has {listed(known)}."
            raise UsageError(f"--set-input {name}: {scope.graph.label} has no such input.{hint}")
        tensor = describe_input(scope, name)
        if set(tensor.shape or ()) - {1} or not tensor.dtype.startswith(("bool", "float", "int")):
            raise UsageError(
                f"--set-input fixes one number, but {name} is {tensor.dtype} of the shape "
                f"{shape_text(tensor.shape)}."
            )
        values[name] = np.full([1] * len(tensor.shape or ()), number).astype(tensor.dtype)
        if values[name].dtype.kind != "f" and values[name].item() != number:
            raise UsageError(f"--set-input {name}={number:g}: that input is {tensor.dtype}.")
    return values


def default_flags(scope: Scope, but: Container[str]) -> dict[str, Array]:
    """Returns the default of each boolean input, such as a learning phase, that is not in `but`."""
    flags = (node for node in scope.with_op("PlaceholderWithDefault") if node.name not in but)
    defaults = ((node.name, scope.constant(scope.origin(node, 0))) for node in flags)
    return {name: x.values() for name, x in defaults if x and (x.dtype, x.count) == ("bool", 1)}


def for_inference(graph: Graph, values: Mapping[str, Array], io_names: Sequence[str]) -> Graph:
    """Returns a copy with `values` built in, and with only the nodes that `io_names` then need."""
    graph, io_names = graph.copy(), [node_name(name) for name in io_names]
    fix_inputs(graph, values)
    while take_constant_branches(graph, io_names):
        if graph.main.with_op("StatefulPartitionedCall"):
            from graphhalf.graphdef.freezing.in_tensorflow import inline_calls

            bypass_copies(graph := inline_calls(graph, io_names), io_names)
        _release_from_branches(graph.main)
    remove_idle_dropout(graph)
    prune(graph, io_names)
    return graph


def _release_from_branches(scope: Scope) -> None:
    """Drops the control inputs that wait only for constants, as those of a decided branch do."""
    for node in (node for node in scope.node_list if control_inputs(node)):
        needed = [
            name
            for name in control_inputs(node)
            if any(
                scope.nodes[n].op not in ("Const", "Identity") for n in scope.ancestors([name[1:]])
            )
        ]
        scope.set_inputs(node, [*data_inputs(node), *needed])


def scalar_input_remedy(scope: Scope, among: Sequence[str] = ()) -> str | None:
    """Returns advice on fixing the scalar training inputs with `--set-input`, if there are any."""
    settings = []
    for name in (node.name for node in scope.with_op(*PLACEHOLDERS)):
        if among and name not in among:
            continue
        tensor = describe_input(scope, name)
        readers = {(edge.node.op, edge.position) for edge in scope.readers(tensor.name)}
        is_operand = bool(readers) and readers <= _USES_OF_A_SETTING
        if tensor.dtype == "bool" and not tensor.shape and readers:
            settings.append(f"{tensor.name}=false")
        elif (tensor.shape == () and readers) or (tensor.shape is None and is_operand):
            # Dropout compares its rate with the noise, but not its keep_prob.
            if not scope.with_op("RandomUniform"):
                value = "VALUE"
            elif ("GreaterEqual", 1) in readers:
                value = "0"
            else:
                value = "1"
            settings.append(f"{tensor.name}={value}")
    if not settings:
        return None
    return f"Fix the inputs that only training varies: --set-input {' '.join(settings)}"
