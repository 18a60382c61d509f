"""A graph's inputs and outputs: as the user names them, or as they appear to be."""

import re
from collections.abc import Collection, Sequence

from graphhalf.core.signature import RequestedSignature, Signature, with_shapes
from graphhalf.errors import UsageError, did_you_mean
from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, control_inputs, node_name
from graphhalf.graphdef.shapes.folding import ConstantEvaluator
from graphhalf.results import Input
from graphhalf.support.tensorflow_types import dtype_name

_NO_RESULT = ops.op_set("""
    Assert Assign AssignAdd AssignSub AssignAddVariableOp AssignSubVariableOp AssignVariableOp
    AudioSummaryV2 ControlTrigger HashTableV2 HistogramSummary ImageSummary InitializeTableV2
    InitializeTableFromTextFileV2 LookupTableImportV2 LoopCond MergeSummary MergeV2Checkpoints
    NextIteration NoOp Placeholder PlaceholderWithDefault PrintV2 RestoreV2 SaveV2 ScalarSummary
    Switch VarHandleOp Variable VariableV2 VarIsInitializedOp WriteFile
""")
# Input pipelines and writers, which have many ops each.
_PLUMBING = re.compile(
    r".*Dataset(V\d)?|IteratorToStringHandle|MakeIterator|Save(Slices)?"
    r"|Write\w*Summary|\w*Summary\w*Writer"
)
_PORTS = {
    **dict.fromkeys(("NonMaxSuppressionV4", "TopK", "TopKV2", "Unique"), 2),
    **dict.fromkeys(("NonMaxSuppressionV5", "UniqueWithCounts"), 3),
    "CombinedNonMaxSuppression": 4,
}
_CALLS = (
    "Case",
    "If",
    "PartitionedCall",
    "StatefulPartitionedCall",
    "StatelessCase",
    "StatelessIf",
)
# What TensorFlow and Keras call the constants that freezing leaves over: variables and settings.
_LEFT_OVER = re.compile(
    r".*/(?!Identity(_\d+)?$)[^/]*|(Const|Variable|beta\d_power|count|global_step|total)(_\d+)*"
)
_LAST_PRODUCER_WITHOUT_SCALAR_SHAPES = 21  # until then, an empty shape meant an unknown one


def plain_name(name: str) -> str:
    """Returns a tensor's name without the `:0` that stands for the first output."""
    return name.removesuffix(":0")


def resolve_signature(scope: Scope, named: RequestedSignature) -> Signature:
    """Returns the inputs and outputs that the user named, and detects those that are not named."""
    inputs = checked_names(scope.graph.label, "--inputs", named.inputs, scope.nodes)
    outputs = checked_names(scope.graph.label, "--outputs", named.outputs, scope.nodes)
    outputs = outputs or likely_outputs(scope, inputs)
    if not outputs:
        raise UsageError(f"{scope.graph.label}: found no output. Name one with --outputs.")
    # Whatever the named inputs do not cut off is still needed.
    names = dict.fromkeys([*inputs, *likely_inputs(scope, outputs, inputs)])
    described = [describe_input(scope, name) for name in names]
    return Signature(with_shapes(described, named.shapes), tuple(outputs))


def checked_names(label: str, flag: str, words: Sequence[str], known: Collection[str]) -> list[str]:
    """Returns the node names given with `flag`, or raises UsageError for an unknown one."""
    names = [plain_name(name) for word in words for name in word.split(",") if name]
    for name in names:
        if node_name(name) not in known or name.startswith("^"):
            raise UsageError(
                f"{flag} {name}: {label} has no such node.{did_you_mean(name, known)} "
                "`graphhalf inspect` lists the likely ones."
            )
    return list(dict.fromkeys(names))


def likely_inputs(scope: Scope, outputs: Sequence[str] = (), cut: Sequence[str] = ()) -> list[str]:
    """Returns the placeholders that `outputs` need, or all of them.

    It leaves out those with a constant default, and those needed only by the nodes in `cut`.
    """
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
    """Returns the results that no node reads. Those that depend on the inputs come first."""
    fed = scope.descendants([*map(node_name, inputs)] or likely_inputs(scope))
    cut_off = scope.descendants(likely_inputs(scope)) - fed
    not_constant = scope.descendants(node.name for node in scope.with_op(*_NO_RESULT))
    awaited = {name[1:] for node in scope.nodes.values() for name in control_inputs(node)}
    grouped = {name[1:] for node in scope.with_op("NoOp") for name in control_inputs(node)}

    def is_result(node: NodeDef) -> bool:
        source = scope.origin(node, 0) if node.op == "Identity" else node
        if source is None or (source.op in _NO_RESULT and source.name not in fed):
            return False
        if node.op in _NO_RESULT or source.op == "Switch" or declared_type(node) == "resource":
            return False
        if _PLUMBING.fullmatch(source.op):
            return False
        if node.name in awaited and (node.op != "Identity" or node.name in grouped):
            return False
        is_condition = any(e.node.op == "Switch" and e.position for e in scope.readers(source.name))
        if is_condition and node.name.endswith("/pred_id"):
            return False
        if node.name in fed or source.op in ("Exit", "Merge"):
            return True
        return node.name not in not_constant and _is_named_by_a_user(node)

    unread = (node for node in scope.nodes.values() if not scope.is_read(node.name))
    results = [node for node in unread if node.name not in cut_off and is_result(node)]
    if not any(node.name in fed for node in results):
        return []
    results.sort(key=lambda node: node.name not in fed)
    return [name for node in results for name in _tensors_of(node)]


def _is_named_by_a_user(constant: NodeDef) -> bool:
    """Tells a constant output, such as anchors or class names, from what freezing leaves over."""
    if constant.op == "Identity":
        return not constant.name.endswith(("/read", "ReadVariableOp", "control_dependency"))
    return not _LEFT_OVER.fullmatch(constant.name)


def _tensors_of(node: NodeDef) -> list[str]:
    count = _PORTS.get(node.op, 1)
    if node.op in ("Split", "SplitV", "Unpack"):
        count = attr(node, "num_split", "i") or attr(node, "num", "i", 1)
    elif node.op in (*_CALLS, "IdentityN"):
        types = attr(node, "T" if node.op == "IdentityN" else "Tout", "list")
        count = 1 if types is None else len(types.type)
    return [f"{node.name}:{port}" if port else node.name for port in range(min(count, 1024))]


def declared_type(node: NodeDef) -> str:
    """Returns the type of a node's output as its attributes give it, or else float32."""
    keys = ("dtype", "DstT", "out_type", "T")
    return next((dtype_name(node.attr[key].type) for key in keys if key in node.attr), "float32")


def describe_input(scope: Scope, name: str) -> Input:
    """Returns the type and the shape that the graph declares for an input."""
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
    """Returns whether an image input is NHWC, judging by the first op that has a layout."""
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
