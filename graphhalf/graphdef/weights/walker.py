"""Following a Const to the ops that use its values."""

from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from graphhalf.errors import InputError
from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Edge, Scope, attr, data_inputs

_FORWARDERS = ops.op_set("Enter Exit IdentityN Merge NextIteration Snapshot StopGradient Switch")
# Real graphs take about one step a node. The limit keeps a tangled one from taking its square.
_STEPS_PER_NODE, _SPARE_STEPS = 20, 2_000_000


class Route(IntEnum):
    """The greatest change that a Const's values go through on their way to a use."""

    DIRECT = 0
    """Identity nodes only."""
    FORWARDED = 1
    """Control flow or a function call."""
    RESHAPED = 2
    COMPUTED = 3
    """Arithmetic with other constants, which can amplify a rounding error."""


class Use(NamedTuple):
    """An input of a node that a Const's values reach, and the route by which they do."""

    node: NodeDef
    position: int
    route: Route
    scope: Scope

    @property
    def is_kernel(self) -> bool:
        """True if the node takes the values as its kernel."""
        return ops.takes_kernel(self.node, self.position)


class _Call(NamedTuple):
    """Where a walk goes on when a function returns."""

    scope: Scope
    name: str
    outer: "_Call | None"


class _Step(NamedTuple):
    scope: Scope
    name: str
    port: int | None
    route: Route
    call: _Call | None


class Walker:
    """Follows Consts to their uses, through copies, reshapes, control flow and function calls."""

    def __init__(self, graph: Graph) -> None:
        self._scopes = scopes = graph.scopes
        self._constant_names: dict[str, set[str]] = {}
        self._callers: defaultdict[str, list[_Call]] = defaultdict(list)
        for scope in scopes.values() if len(scopes) > 1 else ():
            for name, node in scope.nodes.items():
                for callee, _ in callees(graph, node):
                    self._callers[callee.name].append(_Call(scope, name, None))
        node_count = sum(len(scope.nodes) for scope in scopes.values())
        self._steps_left = _STEPS_PER_NODE * node_count + _SPARE_STEPS

    def uses(self, scope: Scope, name: str) -> list[Use]:
        """Returns every use of the node's values, including the ops that only pass them on."""
        uses: list[Use] = []
        waiting = [_Step(scope, name, None, Route.DIRECT, None)]
        seen = set()
        while waiting:
            scope, name, port, route, call = step = waiting.pop()
            if (key := (scope, name, port, route, call and call[:2])) in seen:
                continue
            seen.add(key)
            readers = scope.readers(name)
            self._spend(1 + len(readers))
            for edge in readers:
                if port in (None, edge.port):
                    uses.append(Use(edge.node, edge.position, route, scope))
                    waiting += self._through(edge, step)
            if scope.function is not None:
                waiting += self._back_to_callers(step)
        return uses

    def _through(self, edge: Edge, step: _Step) -> list[_Step]:
        node, op, port = edge.node, edge.node.op, None
        if op == "Identity":
            route = Route.DIRECT
        elif op == "IdentityN":
            route, port = Route.FORWARDED, edge.position
        elif op == "Merge" or ops.CARRIERS.get(op) == edge.position or op == "ReadVariableOp":
            route = Route.FORWARDED if op in _FORWARDERS else Route.RESHAPED
        elif op in ops.JOINERS or op in ops.ARITHMETIC:
            if node.name not in self._constants_of(step.scope):
                return []
            route = Route.RESHAPED if op in ops.JOINERS else Route.COMPUTED
        else:
            return list(self._into_callees(edge, step)) if len(self._scopes) > 1 else []
        return [_Step(step.scope, node.name, port, max(step.route, route), step.call)]

    def _into_callees(self, edge: Edge, step: _Step) -> Iterator[_Step]:
        call, route = _Call(step.scope, edge.node.name, step.call), max(step.route, Route.FORWARDED)
        for callee, first_position in callees(step.scope.graph, edge.node):
            assert callee.function is not None
            arguments = callee.function.signature.input_arg
            if 0 <= (index := edge.position - first_position) < len(arguments):
                yield _Step(callee, arguments[index].name, None, route, call)

    def _back_to_callers(self, step: _Step) -> Iterator[_Step]:
        assert step.scope.function is not None
        if not (keys := step.scope.returned_as(step.name)):
            return
        calls = [step.call] if step.call else self._callers[step.scope.name]
        outputs = step.scope.function.signature.output_arg
        self._spend(len(calls) + len(outputs))
        route = max(step.route, Route.FORWARDED)
        for port, output in enumerate(outputs):
            if output.name in keys:
                yield from (_Step(call.scope, call.name, port, route, call.outer) for call in calls)

    def _constants_of(self, scope: Scope) -> set[str]:
        if scope.name not in self._constant_names:
            foldable = ops.CARRIERS.keys() | ops.JOINERS | ops.ARITHMETIC
            self._constant_names[scope.name] = set(constant_nodes(scope, foldable))
        return self._constant_names[scope.name]

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise InputError(
                f"{self._scopes[''].graph.label}: too many constants flow through the same nodes, "
                "which is past graphhalf's limit. Fold the graph's constants first."
            )


def callees(graph: Graph, node: NodeDef) -> list[tuple[Scope, int]]:
    """Returns the functions that a node calls, each with the position of its first argument."""
    if node.op in ("PartitionedCall", "StatefulPartitionedCall"):
        functions, first = [attr(node, "f", "func")], 0
    elif node.op in ("While", "StatelessWhile"):
        functions, first = [attr(node, "body", "func")], 0
    elif node.op in ("If", "StatelessIf"):
        functions, first = [attr(node, f"{arm}_branch", "func") for arm in ("then", "else")], 1
    elif node.op in ("Case", "StatelessCase") and "branches" in node.attr:
        functions, first = list(node.attr["branches"].list.func), 1
    else:
        return [(graph.scopes[node.op], 0)] if node.op and node.op in graph.scopes else []
    names = [function.name for function in functions if function is not None]
    return [(graph.scopes[name], first) for name in names if name and name in graph.scopes]


def constant_nodes(scope: Scope, through_ops: frozenset[str] | set[str]) -> list[str]:
    """Returns the Consts and all that `through_ops` compute from them, in dependency order."""
    found = [name for name, node in scope.nodes.items() if node.op == "Const"]
    inputs_left: dict[str, int] = {}
    for name in found:  # grows as it goes
        for node, _, _ in scope.readers(name):
            if node.op in through_ops:
                reader = node.name
                if left := (inputs_left.pop(reader, 0) or len(data_inputs(node))) - 1:
                    inputs_left[reader] = left
                else:
                    found.append(reader)
    return found
