"""Removing from an ONNX model all that inference does not need.

Names are shortened only in the finished file, so that plans, reports and `--keep` go by the
original ones.
"""

from collections import defaultdict
from collections.abc import Container

import onnx_ir as ir
from onnx_ir.passes import common

from graphhalf.core.plan import Plan
from graphhalf.errors import InputError, reraised_as
from graphhalf.onnx.batch_norms import (
    fold_batch_norms,
    irreplaceable_kernels,
    refuse_training_batch_norms,
)
from graphhalf.onnx.duplicates import merge_equal_constants
from graphhalf.onnx.opencv.fusions import (
    edges_after_identities,
    prevent_wrong_fusions,
)
from graphhalf.onnx.opencv.sharing import separate_constants
from graphhalf.onnx.uses import uses_of
from graphhalf.onnx.values import (
    FIRST_WITH_PLAIN_INITIALIZERS,
    graphs_of,
    hidden,
    stored_tensor,
    values_of,
)
from graphhalf.support.text import SHORT_NAME_BYTES, short_names

_ANNOTATION = "quant_parameter_tensor_names"
_LARGE_VALUES = 256
_LAYERS = ("BatchNormalization", "Conv", "ConvTranspose", "Gemm", "GRU", "LSTM", "MatMul", "RNN")


def slim(
    model: ir.Model, keep: Container[str], optional_inputs: Container[str]
) -> dict[str, list[str]]:
    """Removes unused nodes and copies, folds batch norms, and merges equal constants, in place.

    The weights that `keep` names, and the optional inputs, stay as they are. Returns, for each
    value, the names of those that it now stands for.
    """
    refuse_training_batch_norms(model)
    before = {(use.node, use.idx): x.name or "" for x in values_of(model) for use in x.uses()}
    with reraised_as(InputError, "--slim cannot rewrite this model: {}. Leave out --slim."):
        had_identity = edges_after_identities(model.graph)
        model.ir_version = max(model.ir_version, FIRST_WITH_PLAIN_INITIALIZERS)
        _unlist_weights(model.graph, optional_inputs)
        with hidden(node for node in model.graph.all_nodes() if _is_setting(model, node)):
            common.LiftConstantsToInitializersPass(size_limit=0)(model)
        common.IdentityEliminationPass()(model)
        _remove_unused(model)

        kept = {x for name, x in model.graph.initializers.items() if name in keep}
        kept.update(irreplaceable_kernels(model))
        fold_batch_norms(model, kept)
        _remove_unused(model)
        merge_equal_constants(model, kept)
        common.RemoveUnusedFunctionsPass()(model)  # type: ignore[no-untyped-call]
        separate_constants(model, before)
        prevent_wrong_fusions(model, had_identity)
        model.clone()  # which fails if a pass has left a value dangling
    aliases = defaultdict[str, list[str]](list)
    for value in values_of(model):
        aliases[value.name or ""] += {before.get(use, "") for use in value.uses()} - {""}
    return aliases


def shorten_names(model: ir.Model) -> dict[str, str]:
    """Gives the inner values short names, and returns the old name for each new one.

    It also drops the names of nodes, doc strings and metadata, and the shapes of inner values.
    The model's own metadata stays.
    """
    io_values = {*model.graph.inputs, *model.graph.outputs}
    inner = [x for x in dict.fromkeys(values_of(model)) if x.name and x not in io_values]
    by_uses = sorted(inner, key=lambda value: -len(value.uses()))
    names = short_names({x.name or "" for x in (*io_values, *inner)})
    new_names = dict(zip(by_uses, names, strict=False))
    old_names = {name: value.name or "" for value, name in new_names.items()}
    ir.convenience.rename_values(inner, [new_names[value] for value in inner])
    common.ClearMetadataAndDocStringPass()(model)
    for graph in graphs_of(model):
        for node in graph:
            node.name = ""
    for value in inner:
        if not (value.is_graph_input() or value.is_graph_output()):
            value.type = value.shape = value.doc_string = None
        if (tensor := stored_tensor(value)) is not None:  # a Constant's tensor has its own name
            tensor.name = value.name
    _rename_in_annotations(model, {old: new for new, old in old_names.items()})
    return old_names


def likely_saving(model: ir.Model, plan: Plan) -> int:
    """Estimates the bytes that slimming would save in a finished model."""
    nodes = (node for graph in graphs_of(model) for node in graph)
    saving = sum(len(node.name or "") + len(node.doc_string or "") for node in nodes)
    for value in values_of(model):
        name, is_described = len(value.name or ""), value.producer() and value.type
        saving += max(name - SHORT_NAME_BYTES, 0) * (1 + len(value.uses()))
        if is_described:
            saving += name + 10 + 4 * len(value.shape or ())
    for weight, size in ((each.weight, each.weight.value_bytes(each.codec)) for each in plan):
        if weight.role == "unused":
            saving += size
        elif "BatchNormalization" in weight.ops:
            saving += size * 3 // 4
    return saving


def _rename_in_annotations(model: ir.Model, new_names: dict[str, str]) -> None:
    """Updates the quantization annotations, which name each value's scale and zero point."""
    for value in values_of(model):
        if names := value.meta.get(_ANNOTATION):
            value.meta[_ANNOTATION] = {key: new_names.get(x, x) for key, x in names.items()}


def _unlist_weights(graph: ir.Graph, optional_inputs: Container[str]) -> None:
    graph.inputs[:] = [
        x for x in graph.inputs if not x.is_initializer() or x.name in optional_inputs
    ]


def _is_setting(model: ir.Model, node: ir.Node) -> bool:
    """Returns whether a node is a small Constant that no layer reads, and should stay a node.

    OpenCV fuses other patterns once such a constant is an initializer.
    """
    if node.op_type != "Constant" or (tensor := stored_tensor(node.outputs[0])) is None:
        return False
    is_for_layer = any(use.node.op_type in _LAYERS for use in uses_of(model, node.outputs[0]))
    return tensor.size < _LARGE_VALUES and not is_for_layer


def _remove_unused(model: ir.Model) -> None:
    """Removes unused nodes and initializers.

    onnx-ir's pass also drops unused outputs, without which OpenCV misreads an LSTM or a GRU.
    """
    for graph in (model.graph, *(function.graph for function in model.functions.values())):
        _remove_unused_nodes(graph)
    for name, value in list(model.graph.initializers.items()):
        if not (value.uses() or value.is_graph_input() or value.is_graph_output()):
            del model.graph.initializers[name]


def _remove_unused_nodes(graph: ir.Graph) -> None:
    for node in reversed(graph):
        if not any(value.uses() or value.is_graph_output() for value in node.outputs):
            graph.remove(node, safe=True)
            continue
        for attribute in node.attributes.values():
            if attribute.type == ir.AttributeType.GRAPH and not attribute.is_ref():
                _remove_unused_nodes(attribute.as_graph())
