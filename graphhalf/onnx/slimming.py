"""Taking from an ONNX model all that inference does not need, with onnx-ir and ONNX Script.

Names are shortened only in the finished file, so that plans, reports and `--keep` go by the
original ones.
"""

from collections import defaultdict
from collections.abc import Container, Iterator

import onnx_ir as ir
from onnx_ir.passes import common

from graphhalf.core.plan import Plan
from graphhalf.errors import InputError, reraised_as
from graphhalf.onnx.values import graphs_of, values_of
from graphhalf.support.optional import require
from graphhalf.support.text import SHORT_NAME_BYTES, short_names


def slim(
    model: ir.Model, keep: Container[str], optional_inputs: Container[str]
) -> dict[str, list[str]]:
    """Returns, for each value, the names of those that it now stands for."""
    for node in (node for graph in graphs_of(model) for node in graph):
        if _is_training_batch_norm(node):  # the passes would ignore its mode
            raise InputError(
                f"--slim: the batch norm that gives {node.outputs[0].name} is in training mode. "
                "Export the model for inference, or leave out --slim."
            )
    rules = require("onnxscript.rewriter.rules.common", "--slim")
    before = {(use.node, use.idx): x.name or "" for x in values_of(model) for use in x.uses()}
    with reraised_as(InputError, "--slim cannot rewrite this model: {}. Leave it out."):
        model.ir_version = max(model.ir_version, 4)  # from which an initializer need be no input
        _unlist_weights(model.graph, optional_inputs)
        common.LiftConstantsToInitializersPass(size_limit=0)(model)
        common.IdentityEliminationPass()(model)
        common.RemoveUnusedNodesPass()(model)

        # The passes leave alone an initializer that a caller may feed.
        kept = [x for name, x in model.graph.initializers.items() if name in keep]
        held = dict.fromkeys([*kept, *_unfit_for_folding(model)])
        model.graph.inputs.extend([value for value in held if not value.is_graph_input()])
        for layer in ("conv", "conv_transpose", "gemm"):
            getattr(rules, f"fuse_batchnorm_into_{layer}_rule").apply_to_model(model)
        common.RemoveUnusedNodesPass()(model)
        common.DeduplicateHashedInitializersPass()(model)
        _unlist_weights(model.graph, optional_inputs)
        common.RemoveUnusedFunctionsPass()(model)  # type: ignore[no-untyped-call]
        model.clone()  # which fails if a pass has left a value dangling
    aliases = defaultdict[str, list[str]](list)
    for value in values_of(model):
        aliases[value.name or ""] += {before.get(use, "") for use in value.uses()} - {""}
    return aliases


def shorten_names(model: ir.Model) -> dict[str, str]:
    """Also drops notes and inner shapes. Returns the old name for each new one."""
    ends = {*model.graph.inputs, *model.graph.outputs}
    inner = [value for value in dict.fromkeys(values_of(model)) if value.name and value not in ends]
    inner.sort(key=lambda value: -len(value.uses()))
    stored = {graph: list(graph.initializers.values()) for graph in graphs_of(model)}
    for graph in stored:
        graph.initializers.clear()
        for holder in (graph, *graph):
            holder.doc_string = None
            holder.metadata_props.clear()
        for node in graph:
            node.name = ""
    old_names = {}
    for value, name in zip(
        inner, short_names({x.name or "" for x in (*ends, *inner)}), strict=False
    ):
        old_names[name], value.name = value.name or "", name
        if not (value.is_graph_input() or value.is_graph_output()):
            value.type = value.shape = value.doc_string = None
    for graph, values in stored.items():
        for value in values:
            graph.register_initializer(value)
    return old_names


def likely_saving(model: ir.Model, plan: Plan) -> int:
    """About the bytes that slimming would take from a finished model."""
    saving = sum(
        len(node.name or "") + len(node.doc_string or "") for node in model.graph.all_nodes()
    )
    for value in values_of(model):
        name, is_described = len(value.name or ""), value.producer() and value.type
        saving += max(name - SHORT_NAME_BYTES, 0) * (1 + len(value.uses()))
        saving += name + 10 + 4 * len(value.shape or ()) if is_described else 0
    for weight, size in ((each.weight, each.weight.value_bytes(each.codec)) for each in plan):
        if weight.role == "unused" or "BatchNormalization" in weight.ops:
            saving += size if weight.role == "unused" else size * 3 // 4
    return saving


def _unlist_weights(graph: ir.Graph, optional_inputs: Container[str]) -> None:
    for value in list(graph.inputs):
        if value.is_initializer() and value.name not in optional_inputs:
            graph.inputs.remove(value)


def _is_training_batch_norm(node: ir.Node) -> bool:
    if node.op_type != "BatchNormalization":
        return False
    return bool(node.attributes.get_int("training_mode") or any(x.name for x in node.outputs[1:]))


def _unfit_for_folding(model: ir.Model) -> Iterator[ir.Value]:
    """ONNX Script replaces a kernel, and names a new bias after it, whatever is there."""
    values = {value.name: value for value in values_of(model)}
    for name, value in model.graph.initializers.items():
        bias = values.get(f"{name}_bias")
        is_taken = bias is not None and any(bias not in x.inputs[2:] for x in value.consumers())
        if is_taken or value.is_graph_output():
            yield value
