"""Folding batch norms into the layers before them with ONNX Script, wherever that is exact."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from graphhalf.errors import InputError
from graphhalf.onnx.values import graphs_of, hidden, stored_tensor, values_of
from graphhalf.support.optional import require

_LAYERS = {"Conv": "conv", "ConvTranspose": "conv_transpose", "Gemm": "gemm"}
"""Each op into which a batch norm can be folded, and what ONNX Script's rules call it."""


def refuse_training_batch_norms(model: ir.Model) -> None:
    """Raises InputError for a batch norm in training mode, which the rules would fold too."""
    for node in _batch_norms(model):
        if node.attributes.get_int("training_mode") or any(x.name for x in node.outputs[1:]):
            raise InputError(
                f"--slim: the batch norm that gives {node.outputs[0].name} is in training mode. "
                "Export the model for inference, or leave out --slim."
            )


def irreplaceable_kernels(model: ir.Model) -> Iterator[ir.Value]:
    """Yields the initializers that a fold must not touch.

    ONNX Script replaces a kernel, and names a new bias after it, whatever is there.
    """
    values = {value.name: value for value in values_of(model)}
    for name, value in model.graph.initializers.items():
        bias = values.get(f"{name}_bias")
        is_taken = bias is not None and any(bias not in x.inputs[2:] for x in value.consumers())
        if is_taken or value.is_graph_output():
            yield value


def fold_batch_norms(model: ir.Model) -> None:
    """Folds each batch norm that it can into its Conv, ConvTranspose or Gemm, in place."""
    rules = require("onnxscript.rewriter.rules.common", "--slim")
    for node in model.graph.all_nodes():
        if node.op_type in _LAYERS and node.inputs[2:] == (None,):  # the rules would read it
            node.resize_inputs(2)
    omitted = [value for value in values_of(model) if not value.name]
    with hidden(node for node in _batch_norms(model) if not _folds_exactly(node)):
        for layer in _LAYERS.values():
            getattr(rules, f"fuse_batchnorm_into_{layer}_rule").apply_to_model(model)
    for value in omitted:  # ONNX Script names them, which would ask for those outputs
        value.name = ""


def _batch_norms(model: ir.Model) -> list[ir.Node]:
    nodes = (node for graph in graphs_of(model) for node in graph)
    return [node for node in nodes if node.op_type == "BatchNormalization"]


def _folds_exactly(norm: ir.Node) -> bool:
    """Returns whether ONNX Script would fold this batch norm correctly.

    The rules assume one finite scale for each channel, and compute in the weights' own type.
    """
    layer: ir.Node | None = norm
    while layer is not None and layer.op_type == "BatchNormalization":
        layer = layer.inputs[0].producer() if layer.inputs[0] else None
    if layer is None or layer.op_type not in _LAYERS:
        return False
    stored = [stored_tensor(value) for value in (*norm.inputs[1:], *layer.inputs[1:])]
    tensors = [tensor for tensor in stored if tensor is not None]
    types = {tensor.dtype for tensor in tensors}
    if len(tensors) < len(stored) or types not in ({ir.DataType.FLOAT}, {ir.DataType.DOUBLE}):
        return False
    gamma, variance = tensors[0].numpy(), tensors[3].numpy()
    with np.errstate(all="ignore"):
        scale = gamma / np.sqrt(variance + norm.attributes.get_float("epsilon", 1e-5))
    return scale.ndim == 1 and bool(np.isfinite(scale).all())
