"""Folding batch norms into the layers before them, wherever that is exact.

A folded kernel is scaled only as it is read. The arithmetic and the names are those of ONNX
Script's rules, with which stored plans were made.
"""

import math
from collections.abc import Container, Iterator, Sequence
from functools import partial

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass

from graphhalf.errors import InputError
from graphhalf.onnx.tensors import StreamedTensor, byte_chunks
from graphhalf.onnx.values import graphs_of, stored_tensor, values_of
from graphhalf.precision.floats import Array
from graphhalf.support.text import unused_name

_LAYERS = ("Conv", "ConvTranspose", "Gemm")


def refuse_training_batch_norms(model: ir.Model) -> None:
    """Raises InputError for a batch norm in training mode."""
    for node in _batch_norms(model):
        if node.attributes.get_int("training_mode") or any(x.name for x in node.outputs[1:]):
            raise InputError(
                f"--slim: the batch norm that gives {node.outputs[0].name} is in training mode. "
                "Export the model for inference, or leave out --slim."
            )


def irreplaceable_kernels(model: ir.Model) -> Iterator[ir.Value]:
    """Yields the initializers that a fold must not touch.

    A fold replaces a kernel, and names a new bias after it. That name may be taken.
    """
    values = {value.name: value for value in values_of(model)}
    for name, value in model.graph.initializers.items():
        bias = values.get(f"{name}_bias")
        is_taken = bias is not None and any(bias not in x.inputs[2:] for x in value.consumers())
        if is_taken or value.is_graph_output():
            yield value


def fold_batch_norms(model: ir.Model, kept: Container[ir.Value]) -> None:
    """Folds each batch norm that it can into its layer, in place. `kept` stay as they are."""
    norms, is_changed = _batch_norms(model), False
    for op in _LAYERS:
        for norm in norms:
            layer = _layer_before(norm)
            if layer is not None and layer.op_type == op and _may_change(layer, norm, kept):
                is_changed |= _fold(layer, norm)
    if is_changed and any(graph is not model.graph for graph in graphs_of(model)):
        _make_names_unique(model)


def _batch_norms(model: ir.Model) -> list[ir.Node]:
    nodes = (node for graph in graphs_of(model) for node in graph)
    return [node for node in nodes if node.op_type == "BatchNormalization"]


def _layer_before(norm: ir.Node) -> ir.Node | None:
    """Returns the node whose result only this batch norm reads."""
    source = norm.inputs[0] if len(norm.inputs) == 5 and not norm.domain else None
    if source is None or len(source.uses()) > 1 or source.is_graph_output():
        return None
    layer = source.producer()
    return layer if layer and not layer.domain and layer.graph is norm.graph else None


def _parameters(layer: ir.Node) -> Sequence[ir.Value | None]:
    """Returns the kernel, and the bias if there is one."""
    return layer.inputs[1:2] if layer.inputs[2:] == (None,) else layer.inputs[1:]


def _may_change(layer: ir.Node, norm: ir.Node, kept: Container[ir.Value]) -> bool:
    own = _parameters(layer)
    for value in (*own, *norm.inputs[1:]):
        if not value or not value.is_initializer() or value.is_graph_input() or value in kept:
            return False
    return len(own) <= 2 and all(
        not value.is_graph_output()
        and all(use.node is norm or use == (layer, position) for use in value.uses())
        for position, value in enumerate(own, 1)
        if value
    )


def _fold(layer: ir.Node, norm: ir.Node) -> bool:
    """Returns False unless each channel has one finite scale, in float32 or float64."""
    stored = [stored_tensor(value) for value in (*norm.inputs[1:], *_parameters(layer))]
    tensors = [tensor for tensor in stored if tensor is not None]
    types = {tensor.dtype for tensor in tensors}
    if len(tensors) < len(stored) or types not in ({ir.DataType.FLOAT}, {ir.DataType.DOUBLE}):
        return False
    kernel, *biases = tensors[4:]
    blocks = _channel_blocks(layer, tuple(kernel.shape.numpy()))
    if blocks is None or {tuple(x.shape) for x in tensors[:4]} != {(blocks[0] * blocks[2],)}:
        return False
    gamma, beta, mean, variance = (tensor.numpy() for tensor in tensors[:4])
    with np.errstate(all="ignore"):
        scale = gamma / np.sqrt(variance + norm.attributes.get_float("epsilon", 1e-5))
        old_bias = biases[0].numpy() if biases else np.zeros_like(mean)
        bias = (layer.attributes.get_float("beta", 1.0) * old_bias - mean) * scale + beta
    if not np.isfinite(scale).all():
        return False
    chunks = partial(_scaled_chunks, kernel, scale, blocks)
    _replace(layer, norm, StreamedTensor(chunks, kernel.dtype, kernel.shape.numpy()), bias)
    return True


def _channel_blocks(layer: ir.Node, shape: tuple[int, ...]) -> tuple[int, int, int, int] | None:
    """Returns the kernel's shape as groups x inputs x channels x the values after each channel."""
    if len(shape) < 2 or 0 in shape:
        return None
    if layer.op_type == "Conv" or layer.attributes.get_int("transB"):
        return 1, 1, shape[0], math.prod(shape[1:])
    groups = layer.attributes.get_int("group", 1)
    if groups < 1 or shape[0] % groups:
        return None
    return groups, shape[0] // groups, shape[1], math.prod(shape[2:])


def _scaled_chunks(
    kernel: ir.TensorProtocol, scale: Array, blocks: tuple[int, int, int, int]
) -> Iterator[Array]:
    _, inputs, channels, length = blocks
    start = 0
    for chunk in byte_chunks(kernel):
        values = np.frombuffer(chunk, scale.dtype)
        # A run is `length` values in a row, which share a scale.
        runs = np.arange(start // length, (start + values.size - 1) // length + 1)
        factors = scale[runs // (inputs * channels) * channels + runs % channels]
        ends = np.minimum((runs + 1) * length - start, values.size)
        with np.errstate(all="ignore"):
            scaled = values * factors.repeat(np.diff(ends, prepend=0))
        start += values.size
        yield scaled


def _replace(layer: ir.Node, norm: ir.Node, kernel: ir.TensorProtocol, bias: Array) -> None:
    """Gives the layer its new parameters and the batch norm's result, and removes that node."""
    graph, result, old = layer.graph, layer.outputs[0], norm.outputs[0]
    assert graph is not None
    names = [value.name for value in _parameters(layer) if value]
    names.append(unused_name(f"{names[0]}_bias", graph.initializers))
    layer.resize_inputs(3)
    layer.attributes.pop("beta", None)
    for position, name, tensor in zip((1, 2), names, (kernel, ir.tensor(bias)), strict=False):
        graph.initializers.add(value := ir.val(name, const_value=tensor))
        layer.replace_input_with(position, value)
    old.replace_all_uses_with(result, replace_graph_outputs=True)
    graph.remove(norm, safe=True)
    result.name, result.type, result.shape = old.name, old.type, old.shape


def _make_names_unique(model: ir.Model) -> None:
    """A new initializer in a branch can have the name of one outside it."""
    omitted = [value for value in values_of(model) if not value.name]
    NameFixPass()(model)
    for value in omitted:  # the pass names them, which would ask for those outputs
        value.name = ""
