"""Refusing a graph that is inconsistent, before anything is built on it."""

from collections import Counter

from graphhalf.errors import InputError
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import Scope, attr, node_name
from graphhalf.graphdef.ir.tensors import Constant
from graphhalf.support import limits
from graphhalf.support.text import shape_text


def check_consistent(graph: Graph) -> None:
    """Raises InputError for a duplicate name, a missing input or a malformed Const."""
    for scope in graph.scopes.values():
        if problem := _problem_in(scope):
            raise InputError(
                f"{graph.label}: {problem}. The graph is damaged or incomplete; export it again."
            )


def check_complete(graph: Graph, *, is_for_text_graph: bool) -> None:
    """Refuses a file that was cut after its weights, and before its first layer.

    A file that was cut between two nodes still parses, but lacks the `versions` at its end. Intact
    files can lack those too, so only a graph with no layer at all is known to be incomplete.
    """
    main = graph.main
    if graph.proto.HasField("versions") or not main.node_list or is_for_text_graph:
        return
    last = main.node_list[-1]
    if last.op != "Const" and not (last.op == "Identity" and main.constant(main.origin(last, 0))):
        return
    if {node.op for node in main.node_list} <= {"Const", "Identity", "Placeholder"}:
        raise InputError(
            f"{graph.label} has Consts but no layer, so it seems cut short. "
            "Download or copy it again."
        )


def _problem_in(scope: Scope) -> str | None:
    if scope.function is None and not scope.nodes:
        return "it has no nodes"
    if len(scope.nodes) != len(scope.node_list):
        name = Counter(node.name for node in scope.node_list).most_common(1)[0][0]
        return f"more than one node is named {scope.qualified(name)}"

    arguments = set()
    if scope.function is not None:
        arguments = {argument.name for argument in scope.function.signature.input_arg}
    for name, node in scope.nodes.items():
        if not name or not node.op or node_name(name) != name:
            return f"the node '{name}' has no op, or no valid name"
        for reference in node.input[:]:
            source = node_name(reference)
            if source not in scope.nodes and source not in arguments:
                return _dangling(scope, name, reference)
        if node.op == "Const":
            constant = scope.constant(node)
            problem = _problem_with(constant) if constant else "has no value"
            if problem:
                return f"the Const {scope.qualified(name)} {problem}"
    return None


def _dangling(scope: Scope, name: str, reference: str) -> str:
    problem = f"{scope.qualified(name)} has the input {reference}, which names no node"
    if any(constant.count > 256 for constant in scope.constants()):
        return problem
    return f"{problem} (if this is a text graph for OpenCV, it belongs after --config)"


def _problem_with(constant: Constant) -> str | None:
    if len(constant.shape) > limits.TENSOR_RANK:
        return f"has more than {limits.TENSOR_RANK} dimensions"
    tensor = constant.tensor
    if min(constant.shape, default=0) < 0 or tensor.tensor_shape.unknown_rank:
        return f"has {_shape_of(constant)}, which is not fully known"
    if max((constant.count, *constant.shape)) > limits.DECLARED_TENSOR_VALUES:
        return (
            f"has {_shape_of(constant)}, past the limit of {limits.DECLARED_TENSOR_VALUES:,} values"
        )
    if attr(constant.node, "dtype", "type", tensor.dtype) != tensor.dtype:
        return f"holds {constant.dtype} values but declares another type"
    if not constant.is_numeric:
        return None
    if not constant.is_list:
        needed = constant.count * constant.item_bytes
        if constant.content_bytes != needed:
            held = f"has {constant.content_bytes:,} bytes of content"
            return f"{held}, but {_shape_of(constant)} needs {needed:,}"
    elif constant.content_bytes and (constant.dtype != "float32" or constant.content_bytes % 4):
        return f"has a float_val list that does not fit its type, {constant.dtype}"
    return None


def _shape_of(constant: Constant) -> str:
    return f"the shape {shape_text(constant.shape)}"
