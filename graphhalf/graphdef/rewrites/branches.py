"""Keeps only the branch that a constant condition takes.

A Switch and its Merge become Identity nodes, and an If becomes a call.
"""

from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np

from graphhalf.graphdef.ir.editing import add_constant
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import (
    Scope,
    control_inputs,
    data_inputs,
    node_name,
    port_of,
    remove_attrs,
)
from graphhalf.graphdef.shapes.folding import ConstantEvaluator


def take_constant_branches(graph: Graph, io_names: Collection[str]) -> bool:
    """Removes the branches that constant conditions never take.

    A condition can depend on another, so call it again while it returns True.
    """
    scope, evaluator = graph.main, ConstantEvaluator(graph.main)

    def taken(condition: str) -> bool | None:
        value = evaluator.value(condition)
        if value is None:
            return None
        return bool(value.size if value.ndim else value)  # to an If, any filled array is true

    calls = {node.name: taken(node.input[0]) for node in scope.with_op("If", "StatelessIf")}
    switches = {node.name: taken(node.input[1]) for node in scope.with_op("RefSwitch", "Switch")}
    ports = {name: int(side) for name, side in switches.items() if side is not None}
    for name in (name for name, side in calls.items() if side is not None):
        _become_call(scope, scope.nodes[name], "then_branch" if calls[name] else "else_branch")

    dead = _unreached(scope, ports)
    for merge in scope.with_op("Merge"):
        _fix_branch_number(scope, merge, ports, dead)
    for node in (node for name, node in scope.nodes.items() if name not in dead):
        live = [
            node_name(x) if node_name(x) in ports and x[0] != "^" else x
            for x in node.input
            if _is_live(x, ports, dead)
        ]
        waits = [x for x in live if x[0] == "^"]
        is_decided = node.op == "Merge" and len(live) - len(waits) == 1 < len(data_inputs(node))
        if node.name in ports or is_decided:
            node.op, live = "Identity", [live[0], *waits]
            remove_attrs(node, "N", "_class", "_output_shapes")
        if live != node.input:
            scope.set_inputs(node, live)
    scope.remove(dead - set(io_names))
    return bool(ports) or any(side is not None for side in calls.values())


def _is_live(reference: str, ports: Mapping[str, int], dead: Collection[str]) -> bool:
    name, port = node_name(reference), port_of(reference)
    return name not in dead and (reference[0] == "^" or ports.get(name, port) == port)


def _fix_branch_number(
    scope: Scope, merge: NodeDef, ports: Mapping[str, int], dead: Collection[str]
) -> None:
    """A Merge's second output says which input it took. If only one is left, that is a constant."""
    live = [n for n, x in enumerate(data_inputs(merge)) if _is_live(x, ports, dead)]
    readers = [edge.node for edge in scope.readers(merge.name) if edge.port]
    if len(live) != 1 or not readers:
        return
    number = add_constant(scope, f"{merge.name}/index", np.array(live[0], np.int32), merge)
    scope.set_inputs(number, [f"^{merge.name}"])
    for node in readers:
        scope.set_inputs(node, [number.name if x == f"{merge.name}:1" else x for x in node.input])


def _unreached(scope: Scope, ports: Mapping[str, int]) -> set[str]:
    """Returns the dead nodes. A node is dead if any input is, but a Merge only if all are."""
    waiting_on: dict[str, list[str]] = {}
    for name, node in scope.nodes.items():
        for source in control_inputs(node):
            waiting_on.setdefault(node_name(source), []).append(name)
    reached = [e.node.name for n, port in ports.items() for e in scope.readers(n) if e.port != port]
    dead: set[str] = set()
    dead_inputs: Counter[str] = Counter()
    for name in reached:  # grows as it goes
        node = scope.nodes[name]
        dead_inputs[name] += 1
        if name not in dead and (node.op != "Merge" or dead_inputs[name] >= len(data_inputs(node))):
            dead.add(name)
            reached += [
                *(edge.node.name for edge in scope.readers(name)),
                *waiting_on.get(name, []),
            ]
    return dead


def _become_call(scope: Scope, node: NodeDef, branch: str) -> None:
    node.op = "StatefulPartitionedCall"
    node.attr["f"].CopyFrom(node.attr[branch])
    remove_attrs(node, *(key for key in node.attr if key not in ("f", "Tin", "Tout")))
    scope.set_inputs(node, node.input[1:])
