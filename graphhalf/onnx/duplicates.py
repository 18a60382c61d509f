"""Merging the initializers of an ONNX model that are equal."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from itertools import islice

import onnx_ir as ir

from graphhalf.onnx.tensors import byte_chunks
from graphhalf.onnx.values import graphs_of, stored_tensor

_Tensors = Mapping[ir.Value, ir.TensorProtocol]


def merge_equal_constants(model: ir.Model, kept: Container[ir.Value]) -> None:
    """Replaces each initializer with the first equal one in its graph, in place.

    A large tensor is read to its end only if another starts with the same chunk.
    """
    for graph in graphs_of(model):
        tensors = {
            value: tensor
            for value in graph.initializers.values()
            if not (value.is_graph_input() or value.is_graph_output() or value in kept)
            if (tensor := stored_tensor(value)) is not None
        }
        for alike in _groups(tensors, lambda x: (x.dtype, *x.shape, _digest(x, chunks=1))):
            for first, *others in _groups(alike, _digest):
                for value in others:
                    value.replace_all_uses_with(first)
                    del graph.initializers[value.name or ""]


def _groups(tensors: _Tensors, key: Callable[[ir.TensorProtocol], Hashable]) -> Iterable[_Tensors]:
    """Returns the groups of two or more tensors that have the same key."""
    groups = defaultdict[Hashable, dict[ir.Value, ir.TensorProtocol]](dict)
    for value, tensor in tensors.items():
        groups[key(tensor)][value] = tensor
    return [group for group in groups.values() if len(group) > 1]


def _digest(tensor: ir.TensorProtocol, chunks: int | None = None) -> bytes:
    digest = hashlib.sha256()
    if tensor.dtype.is_string():
        digest.update(repr(tensor.numpy().tolist()).encode())
    else:
        for chunk in islice(byte_chunks(tensor), chunks):
            digest.update(chunk)
    return digest.digest()
