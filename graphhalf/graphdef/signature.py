"""A graph's inputs and outputs: as the user names them, or as they appear to be."""

from collections.abc import Collection, Sequence

from graphhalf.core.signature import NamedEnds, Signature, with_shapes
from graphhalf.errors import UsageError, did_you_mean
from graphhalf.graphdef import ops
from graphhalf.graphdef.folding import ConstantEvaluator
from graphhalf.graphdef.schema import NodeDef
from graphhalf.graphdef.scopes import Scope, attr, control_inputs, node_name
from graphhalf.results import Input
from graphhalf.support.tensorflow_types import dtype_name

_NO_RESULT = ops.op_set("""
    Assert Assign AssignAdd AssignVariableOp Exit HistogramSummary ImageSummary Merge MergeSummary
    NextIteration NoOp Placeholder PlaceholderWithDefault SaveV2 ScalarSummary Shape Switch
""")
_READS_OF_VARIABLES = ("/read", "ReadVariableOp")
_LAST_PRODUCER_WITHOUT_SCALAR_SHAPES = 21  # until then, an empty shape meant an unknown one


def plain_name(name: str) -> str:
    return name.removesuffix(":0")


def resolve_signature(scope: Scope, ends: NamedEnds) -> Signature:
    inputs = checked_names(scope.graph.label, "--inputs", ends.inputs, scope.nodes)
    outputs = checked_names(scope.graph.label, "--outputs", ends.outputs, scope.nodes)
    outputs = outputs or likely_outputs(scope, inputs)
    if not outputs:
        raise UsageError(f"{scope.graph.label}: found no output. Name one with --outputs.")
    # Whatever the named inputs do not cut off is still needed.
    names = dict.fromkeys([*inputs, *likely_inputs(scope, outputs, inputs)])
    described = [describe_input(scope, name) for name in names]
    return Signature(with_shapes(described, ends.shapes), tuple(outputs))


def checked_names(label: str, flag: str, words: Sequence[str], known: Collection[str]) -> list[str]:
    names = [plain_name(name) for word in words for name in word.split(",") if name]
    for name in names:
        if node_name(name) not in known or name.startswith("^"):
            raise UsageError(
                f"{flag} {name}: {label} has no such node.{did_you_mean(name, known)} "
                "`graphhalf inspect` lists the likely ones."
            )
    return list(dict.fromkeys(names))


def likely_inputs(scope: Scope, outputs: Sequence[str] = (), cut: Sequence[str] = ()) -> list[str]:
    """The placeholders that `outputs` need, or all of them. One with a default can be left out."""
    cut = [node_name(name) for name in cut]
    inputs = [name for name, node in scope.nodes.items() if node.op == "Placeholder"]
    if optional := [
        n for n in scope.nodes.values() if n.op == "PlaceholderWithDefault" and n.input
    ]:
        # A default from an input pipeline is for training: in use, the placeholder is fed.
        evaluator = ConstantEvaluator(scope)
        inputs += [node.name for node in optional if not evaluator.is_constant(node.input[0])]
    sinks = map(node_name, outputs) if outputs else scope.nodes
    needed = scope.ancestors(sinks, stop_at=[*inputs, *cut])
    return [name for name in inputs if name in needed and name not in cut]


def likely_outputs(scope: Scope, inputs: Sequence[str] = ()) -> list[str]:
    """The nodes that depend on an input, and that nothing reads or waits for."""
    fed = scope.descendants([*map(node_name, inputs)] or likely_inputs(scope))
    awaited = {name[1:] for node in scope.nodes.values() for name in node.input if name[:1] == "^"}

    def is_result(node: NodeDef) -> bool:
        source = scope.origin(node, 0) if node.op == "Identity" else None
        is_branch_marker = source is not None and source.op == "Switch"
        is_flag = node.op == "Identity" and dtype_name(attr(node, "T", "type", 0)) == "bool"
        return node.op not in _NO_RESULT and not is_branch_marker and not is_flag

    ends = [name for name in scope.nodes if name in fed and not scope.is_read(name)]
    results = [name for name in ends if name not in awaited and is_result(scope.nodes[name])]
    return results or [name for name in ends if scope.nodes[name].op in ("Merge", "Exit")]


def doubtful_outputs(scope: Scope) -> list[str]:
    """Ends that are no likely outputs, but that someone may fetch: a boolean or a constant one,
    or one that another node waits for."""
    groups = (name[1:] for node in scope.with_op("NoOp") for name in control_inputs(node))
    settled = {*likely_outputs(scope), *groups}

    def is_result(node: NodeDef) -> bool:
        if (source := scope.origin(node, 0)) is None or source.op in _NO_RESULT:
            return False
        is_condition = any(edge.node.op == "Switch" for edge in scope.readers(source.name))
        is_left_over = node.name.endswith(_READS_OF_VARIABLES) or declared_type(node) == "string"
        return not (is_condition or is_left_over)

    ends = (node for node in scope.with_op("Identity") if not scope.is_read(node.name))
    return [node.name for node in ends if node.name not in settled and is_result(node)]


def possible_outputs(scope: Scope) -> list[str]:
    return [*likely_outputs(scope), *doubtful_outputs(scope)]


def declared_type(node: NodeDef) -> str:
    keys = ("dtype", "DstT", "out_type", "T")
    return next((dtype_name(node.attr[key].type) for key in keys if key in node.attr), "float32")


def describe_input(scope: Scope, name: str) -> Input:
    dtype = declared_type(node := scope.nodes[node_name(name)])
    shape = attr(node, "shape", "shape") if node.op.startswith("Placeholder") else None
    if shape is None or shape.unknown_rank:
        inferred = attr(node, "_output_shapes", "list")
        shape = inferred.shape[0] if inferred is not None and len(inferred.shape) == 1 else None
    is_old = scope.graph.proto.versions.producer <= _LAST_PRODUCER_WITHOUT_SCALAR_SHAPES
    if shape is None or shape.unknown_rank or (is_old and not shape.dim and dtype != "bool"):
        return Input(name, dtype, None)
    return Input(name, dtype, tuple(dim.size if dim.size >= 0 else None for dim in shape.dim))


def is_channels_last(scope: Scope, name: str) -> bool:
    """For an image input: judged by the first op that cares about the order of its axes."""
    waiting, seen = [node_name(name)], set()
    for current in waiting:
        for node, _, _ in scope.readers(current):
            if node.op == "Transpose" and (order := scope.constant(scope.origin(node, 1))):
                axes = order.values().tolist() if order.count <= 5 else None
                if axes in ([0, 2, 3, 1], [0, 3, 1, 2], [0, 3, 2, 1]):
                    return bool(axes != [0, 2, 3, 1])
            if "data_format" in node.attr:
                return not ops.is_channels_first(node)
            if node.name not in seen and node.op not in ("Flatten", "MatMul", "Reshape", "Shape"):
                seen.add(node.name)
                waiting.append(node.name)
    return True
