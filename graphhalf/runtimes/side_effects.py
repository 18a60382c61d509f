"""Taking every op that can reach outside the process out of a graph, before TensorFlow gets it.

A model is data: loading or checking it must not write a file, copy one into the result, use the
network or call Python. Every GraphDef passes through `remove_side_effects` on its way to
TensorFlow. A node whose value nothing needs is skipped, and otherwise the model is refused.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from graphhalf.errors import InputError
from graphhalf.runtimes.op_effects import changes_state, output_types, reaches_outside
from graphhalf.support.private_tensorflow import op_definition
from graphhalf.support.text import unused_name

CUT_IT_OFF = "Feed a later node with --inputs, or name --outputs that do not need it."
EXPORT_WITHOUT_IT = "Export the model without that step, with its result as an input."

_FILE_READERS = ("ReadFile", "Restore", "RestoreSlice", "RestoreV2")
_DEBUG_COPIES = ("DebugIdentity", "DebugIdentityV2", "DebugIdentityV3")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_ROUTING = ("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond")
_MAIN = ""


def has_side_effects(graph_def: Any) -> bool:
    """Returns whether any node of the graph or of its functions may reach outside the process."""
    bodies = (graph_def.node, *(function.node_def for function in graph_def.library.function))
    return any(reaches_outside(node) for body in bodies for node in body)


def remove_side_effects(
    graph_def: Any,
    fetches: Collection[str] | None = None,
    fed: Collection[str] = (),
    *,
    own_files: Collection[str] = (),
    label: str = "The model",
    remedy: str = CUT_IT_OFF,
) -> None:
    """Edits a TensorFlow GraphDef so that none of its nodes can reach outside the process.

    `fetches` are the tensors to compute, and the ops to run, written as `^name`. By default they
    are the nodes that nothing reads. A graph that has side effects is also pruned to them.
    `fed` are the tensors that are given values. Among them, `own_files` hold the paths of the
    model's checkpoint and assets, which may be read. Raises InputError if a fetch needs the value
    of a node that may not run.
    """
    if not has_side_effects(graph_def):
        return
    if fetches is None:
        read = {_node_name(source) for node in graph_def.node for source in node.input}
        fetches = [node.name for node in graph_def.node if node.name not in read]
    if cause := _Remover(graph_def, {*fed, *own_files}, own_files).clean_graph(fetches):
        raise InputError(
            f"{label} needs the node {cause}. graphhalf never runs an op that may use files, the "
            f"network or Python code. {remedy}"
        )


class _Remover:
    """Cleans one graph and its functions.

    A node is *blocked* if it reaches outside the process, calls a function that cannot do without
    such a node, or reads the value of a blocked node. Its *cause* names the node at fault.
    """

    def __init__(self, graph_def: Any, fed: Collection[str], own_files: Collection[str]) -> None:
        self._graph_def = graph_def
        self._functions = {each.signature.name: each for each in graph_def.library.function}
        self._bodies = {name: function.node_def for name, function in self._functions.items()}
        self._bodies[_MAIN] = graph_def.node
        self._fed = {_tensor(name) for name in fed}
        self._own_files = {_node_name(name) for name in own_files}
        self._causes_of_functions: dict[str, str | None] = {}
        self._nodes = {
            scope: {node.name: node for node in body} for scope, body in self._bodies.items()
        }
        self._callers = defaultdict[str, list[tuple[str, Any]]](list)
        for scope, body in self._bodies.items():
            for node in body:
                for name in self._called_by(node):
                    self._callers[name].append((scope, node))
        self._allowed_readers = {
            (scope, node.name)
            for scope, body in self._bodies.items()
            for node in body
            if node.op in _FILE_READERS and node.input and self._is_own_file(scope, node.input[0])
        }

    def clean_graph(self, fetches: Collection[str]) -> str | None:
        """Returns the cause if the fetches cannot be computed. The graph is then unusable."""
        graph_def, fed_nodes = self._graph_def, {_node_name(name) for name in self._fed}
        running = self._running(fetches)
        blocked = self._blocked(_MAIN)
        if cause := self._needed_cause(_MAIN, blocked, fetches, running):
            return cause
        for name in sorted(fed_nodes & self._nodes[_MAIN].keys()):
            if name in blocked or name not in running:
                self._make_input(self._nodes[_MAIN][name], running)
                blocked.pop(name, None)
        for name in sorted(running & blocked.keys()):
            self._skip(_MAIN, self._nodes[_MAIN][name], running)
        for node in graph_def.node:
            if "_class" in node.attr:  # it may name a node that is about to go
                del node.attr["_class"]
        _keep_only(graph_def.node, [node.name in running for node in graph_def.node])
        library = graph_def.library
        kept = [not self._clean_function(each.signature.name) for each in library.function]
        _keep_only(library.function, kept)
        library.ClearField("gradient")
        return None

    def _clean_function(self, name: str) -> str | None:
        """Returns the cause if the function cannot run, and otherwise skips its blocked nodes."""
        if name not in self._causes_of_functions:
            self._causes_of_functions[name] = None  # a function may call itself
            blocked, nodes = self._blocked(name), self._nodes[name]
            results = sorted(self._functions[name].ret.values())
            cause = self._needed_cause(name, blocked, results, nodes)
            self._causes_of_functions[name] = cause
            if not cause:
                for each in blocked:
                    self._skip(name, nodes[each], set())
        return self._causes_of_functions[name]

    def _running(self, fetches: Iterable[str]) -> set[str]:
        """Returns the nodes of the main graph that a session would run for the fetches."""
        nodes, found, waiting = self._nodes[_MAIN], set(), list(fetches)
        while waiting:
            name = _node_name(reference := waiting.pop())
            if name in nodes and name not in found and not self._is_fed(_MAIN, reference):
                found.add(name)
                waiting += nodes[name].input
        return found

    def _blocked(self, scope: str) -> dict[str, str]:
        """Returns the cause for each blocked node of the main graph or of one function."""
        causes, readers = {}, defaultdict[str, list[str]](list)
        for node in self._bodies[scope]:
            if node.op in _DEBUG_COPIES:
                _set_op(node, "Identity", node.attr["T"].type)
            if reaches_outside(node) and (scope, node.name) not in self._allowed_readers:
                place = f" in the function {scope}" if scope else ""
                causes[node.name] = f"{node.name} ({node.op}){place}"
            elif cause := next(
                filter(None, map(self._clean_function, self._called_by(node))), None
            ):
                causes[node.name] = cause
            for reference in node.input:
                if not reference.startswith("^") and not self._is_fed(scope, reference):
                    readers[_node_name(reference)].append(node.name)
        waiting = list(causes)
        while waiting:
            for reader in readers[name := waiting.pop()]:
                if reader not in causes:
                    causes[reader] = causes[name]
                    waiting.append(reader)
        return causes

    def _needed_cause(
        self, scope: str, blocked: dict[str, str], results: Iterable[str], running: Collection[str]
    ) -> str | None:
        """Returns the cause of a blocked node that gives a result, or changes what others give."""
        nodes = self._nodes[scope]
        for reference in results:
            name = _node_name(reference)
            is_value = not reference.startswith("^") and not self._is_fed(scope, reference)
            if is_value and name in blocked and self._definition(nodes[name]).output_arg:
                return blocked[name]
        for name, cause in blocked.items():
            is_routing = nodes[name].op.removeprefix("Ref") in _ROUTING
            if name in running and (is_routing or self._changes_state(nodes[name], set())):
                return cause
        return None

    def _changes_state(self, node: Any, seen: set[str]) -> bool:
        called = {*self._called_by(node)} - seen
        seen |= called
        inner = (each for name in called for each in self._bodies[name])
        return changes_state(node.op) or any(self._changes_state(each, seen) for each in inner)

    def _is_own_file(self, scope: str, reference: str, depth: int = 20) -> bool:
        """Returns whether the tensor can only be one of the model's own paths."""
        name, nodes = _node_name(reference), self._nodes[scope]
        if scope == _MAIN and name in self._own_files:
            return True
        sources: list[tuple[str, str]] = []
        if scope != _MAIN and name not in nodes:
            arguments = [each.name for each in self._functions[scope].signature.input_arg]
            for outer, call in self._callers[scope]:
                passed = dict(zip(arguments, call.input, strict=False))
                if call.op not in (*_CALLS, scope) or name not in passed:
                    return False
                sources.append((outer, passed[name]))
        elif name in nodes and nodes[name].op in ("Identity", "ReadVariableOp"):
            sources = [(scope, source) for source in nodes[name].input[:1]]
        elif name in nodes and nodes[name].op == "VarHandleOp":  # TensorFlow 2 holds an asset so
            for user in nodes.values():
                if name not in map(_node_name, user.input):
                    continue
                if user.op == "AssignVariableOp":
                    sources += [(scope, source) for source in user.input[1:2]]
                elif user.op not in ("ReadVariableOp", "VarIsInitializedOp"):
                    return False
        return bool(sources and depth) and all(self._is_own_file(*x, depth - 1) for x in sources)

    def _skip(self, scope: str, node: Any, kept: set[str]) -> None:
        """Makes the node a NoOp that still waits for its inputs, so all else keeps its order."""
        nodes, waits_for = self._nodes[scope], []
        for reference in node.input:
            name = _node_name(reference)
            if name in nodes and nodes[name].op.endswith("Switch") and reference[0] != "^":
                # A control edge from a Switch would fire in both of its branches.
                branch = self._add(scope, f"{node.name}/branch", kept)
                _set_op(branch, "Identity", nodes[name].attr["T"].type)
                branch.input.append(reference)
                name = branch.name
            waits_for.append(f"^{name}")
        _set_op(node, "NoOp")
        node.input[:] = dict.fromkeys(waits_for)

    def _make_input(self, node: Any, kept: set[str]) -> None:
        """Cuts a node whose outputs are fed off from all that came before it."""
        kept.add(node.name)
        if node.op == "Placeholder":
            return
        types = output_types(node, self._definition(node))
        node.ClearField("input")
        if len(types) == 1:
            _set_op(node, "Placeholder", types[0])
            return
        _set_op(node, "IdentityN")
        node.attr["T"].list.type.extend(types)
        for dtype in types:
            _set_op(source := self._add(_MAIN, f"{node.name}/fed", kept), "Placeholder", dtype)
            node.input.append(source.name)

    def _add(self, scope: str, name: str, kept: set[str]) -> Any:
        node = self._bodies[scope].add(name=unused_name(name, self._nodes[scope]))
        self._nodes[scope][node.name] = node
        kept.add(node.name)
        return node

    def _is_fed(self, scope: str, reference: str) -> bool:
        return scope == _MAIN and _tensor(reference) in self._fed

    def _definition(self, node: Any) -> Any:
        if node.op in self._functions:
            return self._functions[node.op].signature
        return op_definition(node.op) or op_definition("Placeholder")

    def _called_by(self, node: Any) -> Iterator[str]:
        names, values = [node.op], list(node.attr.values())
        for value in values:  # grows as it goes: a function's attributes can name functions too
            functions = [value.func] if value.HasField("func") else value.list.func
            for function in functions:
                names.append(function.name)
                values += function.attr.values()
        return (name for name in sorted(names) if name and name in self._functions)


def _set_op(node: Any, op: str, dtype: int | None = None) -> None:
    node.op = op
    node.ClearField("attr")
    node.ClearField("experimental_type")
    if dtype is not None:
        node.attr["dtype" if op == "Placeholder" else "T"].type = dtype


def _keep_only(items: Any, is_kept: list[bool]) -> None:
    for index in reversed(range(len(is_kept))):
        if not is_kept[index]:
            del items[index]


def _node_name(reference: str) -> str:
    return reference.partition(":")[0].removeprefix("^")


def _tensor(reference: str) -> str:
    return reference.removesuffix(":0")
