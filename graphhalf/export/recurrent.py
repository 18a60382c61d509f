"""Writing a loop that is an LSTM or a GRU as ONNX's op for it, since OpenCV 4 has no Loop.

Keras writes the cells in many ways. So a loop that has only the parts of a cell is recognized by
running it: it must give what the standard cell gives with its weights. It is then cut out of the
graph, and the op is put into the gap after the conversion.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import onnx_ir as ir

from graphhalf.errors import RunError
from graphhalf.export.cells import Cell, possible_cells
from graphhalf.export.deferred_layers import DeferredLayer, add_input
from graphhalf.export.loop_checks import has_only_parts_of_a_cell, is_all_ones, runs_every_step
from graphhalf.graphdef.ir.editing import add_op, become
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import DT_FLOAT, NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs, node_name, remove_attrs
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import Shape, broadcast
from graphhalf.onnx.building import Builder
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error
from graphhalf.runtimes.tensorflow import Session, tensor_name

_SAME_WITHIN = 1e-4
_OPEN_SIZE = 3


def defer_loops(graph: Graph, shapes: Shapes) -> Iterator[DeferredLayer]:
    """Cuts out each loop that is an LSTM or a GRU, and yields the layer that replaces it."""
    scope = graph.main
    scope.sort()  # the shapes after one loop lead to the next
    for loop in scope.with_op("While", "StatelessWhile"):
        lists = [
            x for x in map(scope.nodes.get, loop.input) if x and x.op == "TensorListFromTensor"
        ]
        if lists:  # as Switch and Merge, tf2onnx would take a list for a scalar
            remove_attrs(loop, "_lower_using_switch_merge")
        if (operands := _states_and_weights(scope, shapes, loop)) is None:
            continue
        states, weights = operands
        fed = [*(x.input[0] for x in lists), *states]
        ranks = [len(shapes.of(name) or ()) for name in fed]
        if (
            len(lists) != 1
            or ranks not in ([3, 2], [3, 2, 2])
            or not (used := _results(scope, loop))
        ):
            continue
        steps, batch, _ = shapes.shape(fed[0])
        if not runs_every_step(scope, shapes, loop, steps):
            continue
        batches = {batch, *(shapes.shape(state)[0] for state in states)}
        batch = broadcast(batches)
        if found := _recognized(graph, shapes, fed, weights, used):
            cell, roles = found
            taken, given = [add_op(scope, loop, "Identity", name) for name in fed], {}
            for tensor, role in roles.items():
                time = {"sequence": (steps,), "last step": (1,)}.get(role, ())
                shape = (*time, batch, len(cell.recurrent_kernel))
                given[_replace(scope, shapes, loop, tensor, shape)] = role
            build = partial(_build, cell, [*given.values()], len(batches) > 1)
            yield DeferredLayer(loop.name, taken, [*given], build)


def _states_and_weights(
    scope: Scope, shapes: Shapes, loop: NodeDef
) -> tuple[list[str], list[Array]] | None:
    """Returns a loop's states and its constant weights, or None if it has more than a cell has."""
    body = scope.graph.scopes[attr(loop, "body", "func").name]
    assert body.function is not None
    signature, states = body.function.signature, []
    weights = [
        each.values() for each in body.constants() if each.dtype == "float32" and each.count > 1
    ]
    arguments = zip(data_inputs(loop), signature.input_arg, signature.output_arg, strict=True)
    for source, argument, result in (each for each in arguments if each[1].type == DT_FLOAT):
        returned = body.source(NodeDef(input=[body.function.ret[result.name]]), 0)
        if returned != (argument.name, 0):
            states.append(source)
        elif not body.is_read(argument.name):
            continue
        elif (values := shapes.constant(source)) is not None:
            weights.append(values)
        elif not is_all_ones(scope, shapes, source):
            return None
    return (states, weights) if has_only_parts_of_a_cell(body, len(states)) else None


def _results(scope: Scope, loop: NodeDef) -> list[str]:
    """Returns the tensors through which the rest of the graph reads the loop."""
    edges = scope.readers(loop.name)
    tensors = (
        e.node.name if e.node.op == "TensorListStack" else f"{loop.name}:{e.port}" for e in edges
    )
    return list(dict.fromkeys(tensors))


def _recognized(
    graph: Graph, shapes: Shapes, fed: Sequence[str], weights: list[Array], used: list[str]
) -> tuple[Cell, dict[str, str]] | None:
    """Runs the loop, and returns the cell that gives the same results with the role of each."""

    def fixed(name: str) -> list[int]:
        return [size if isinstance(size, int) else _OPEN_SIZE for size in shapes.shape(name)]

    rng = np.random.default_rng(0)
    feed: dict[str, Array] = {name: rng.uniform(-1, 1, fixed(name)).astype("f4") for name in fed}
    for node in graph.main.with_op("Shape"):  # the number of steps can come from further back
        if shapes.of(node.input[0]):
            feed[node.name] = np.array(fixed(node.input[0]))
    try:
        got = dict(zip(used, Session(graph.serialized().to_bytes()).run(feed, used), strict=True))
    except RunError:  # the loop needs more than its steps and states, so it is no plain cell
        return None
    for cell in possible_cells(weights, fixed(fed[0])[-1], fixed(fed[1])[-1]):
        offered = cell.run(feed[fed[0]], [feed[name] for name in fed[1:]])
        roles = {
            tensor: role
            for tensor, values in got.items()
            for role, wanted in offered.items()
            if relative_error([wanted], [values]) < _SAME_WITHIN
        }
        if len(roles) == len(used) and len(fed) == (3 if cell.op == "LSTM" else 2):
            return cell, roles
    return None


def _replace(scope: Scope, shapes: Shapes, loop: NodeDef, tensor: str, shape: Shape) -> str:
    name = add_input(scope, shapes, loop, shape)
    if node_name(tensor) != loop.name:
        become(scope, scope.nodes[tensor], "Identity", name)
    for node, _, _ in list(scope.readers(loop.name)):
        scope.set_inputs(node, [name if tensor_name(x) == tensor else x for x in node.input])
    shapes.forget(*scope.descendants([name]) - {name})
    return name


def _with_one_batch_size(new: Builder, steps: ir.Value, *states: ir.Value) -> list[ir.Value]:
    """Repeats a batch of one to match the others. The loop broadcasts it, but ONNX's ops do not."""

    def widened(value: ir.Value, other: ir.Value) -> ir.Value:
        batch = new.op("Slice", new.op("Shape", other), [-2], [-1])
        return new.op("Expand", value, new.op("Concat", batch, [1], axis=0))

    for state in states:
        steps = widened(steps, state)
    return [steps, *(widened(state, steps) for state in states)]


def _build(
    cell: Cell, roles: list[str], batches_differ: bool, new: Builder, taken: Sequence[ir.Value]
) -> list[ir.Value]:
    if batches_differ:
        taken = _with_one_batch_size(new, *taken)
    units = len(cell.recurrent_kernel)
    settings = {"linear_before_reset": int(cell.resets_after)} if cell.op == "GRU" else {}
    whole = new.op(
        cell.op,
        taken[0],
        cell.in_onnx_order(cell.kernel)[None],
        cell.in_onnx_order(cell.recurrent_kernel)[None],
        cell.in_onnx_order(cell.biases).T.reshape(1, -1),
        None,
        *(new.op("Reshape", state, [1, -1, units]) for state in taken[1:]),
        hidden_size=units,
        **settings,
    )
    results = {"sequence": new.op("Reshape", whole, [0, -1, units])}
    # OpenCV 4 gets a GRU's own last state wrong, so it is taken from the sequence.
    results["last step"] = new.op("Slice", results["sequence"], [-1], [2**31 - 1], [0])
    results["hidden"] = new.op("Reshape", results["last step"], [-1, units])
    # OpenCV 5.0 takes a GRU's only output for its last state, so the states are always listed.
    if (node := whole.producer()) and (cell.op == "GRU" or "memory" in roles):
        node.resize_outputs(len(taken))
        for state, name in zip(node.outputs[1:], ("hidden", "memory"), strict=False):
            state.name = f"{new.name}/{name}"
        if "memory" in roles:
            results["memory"] = new.op("Reshape", node.outputs[2], [-1, units])
    return [results[role] for role in roles]
