"""Tensors whose values stay on disk, or are computed, until they are read in chunks."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from graphhalf.onnx.values import graphs_of
from graphhalf.precision.floats import Floats
from graphhalf.support.chunks import CHUNK_BYTES

LARGE_BYTES = 4096
"""From this size on, a tensor's values never pass through protobuf."""


class StreamedTensor(ir.LazyTensor):
    """A tensor that holds no values. Each call of `numpy` reads or computes them anew.

    `chunks` gives the bytes of `raw_data` in buffers, each of which lasts until the next.
    """

    def __init__(
        self,
        chunks: Callable[[], Iterable[Any]],
        dtype: ir.DataType,
        shape: Iterable[int],
        described_by: ir.TensorProtocol | None = None,
    ) -> None:
        sizes = ir.Shape(shape, frozen=True)
        super().__init__(partial(_load, chunks, dtype, sizes), dtype, sizes)
        self.chunks = chunks
        if described_by is not None:
            self.name, self.doc_string = described_by.name, described_by.doc_string
            self.metadata_props.update(described_by.metadata_props)

    def tobytes(self) -> bytes:
        """Returns the tensor's `raw_data` in one piece."""
        return b"".join(map(bytes, self.chunks()))


class ParsedTensor(ir.serde.TensorProtoTensor):
    """A tensor whose values are in its message. onnx-ir would parse its shape at every use."""

    def __init__(self, proto: onnx.TensorProto) -> None:
        super().__init__(proto)
        self._dtype, self._shape = _described(proto.data_type, *proto.dims)
        self._size = math.prod(self._shape.numpy())

    @property
    def dtype(self) -> ir.DataType:  # type: ignore[override]
        return self._dtype

    @property
    def shape(self) -> ir.Shape:  # type: ignore[override]
        return self._shape

    @property
    def size(self) -> int:
        return self._size


@lru_cache(maxsize=1024)
def _described(dtype: int, *sizes: int) -> tuple[ir.DataType, ir.Shape]:
    return ir.DataType(dtype), ir.Shape(sizes, frozen=True)


def is_large(size: int) -> bool:
    """Returns whether values of so many bytes are streamed."""
    return size >= LARGE_BYTES


def byte_chunks(tensor: ir.TensorProtocol) -> Iterable[Any]:
    """Returns the buffers that make up a tensor's `raw_data`. Each lasts until the next."""
    if isinstance(tensor, StreamedTensor):
        return tensor.chunks()
    data = memoryview(tensor.tobytes())
    return (data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES))


def float_chunks(tensor: ir.TensorProtocol) -> Iterator[Floats]:
    """Yields the values of a float32 tensor in flat pieces. Each lasts until the next."""
    if isinstance(tensor, StreamedTensor):
        return (np.frombuffer(chunk, "<f4") for chunk in tensor.chunks())
    flat, length = tensor.numpy().reshape(-1), CHUNK_BYTES // 4
    return (flat[start : start + length] for start in range(0, flat.size, length))


def replace_tensors(
    model: ir.Model, replace: Callable[[ir.TensorProtocol], ir.TensorProtocol]
) -> None:
    """Passes the tensor of each initializer and attribute through `replace`, in place."""
    holders = [function.attributes for function in model.functions.values()]
    for graph in graphs_of(model):
        holders += filter(None, (node.attributes for node in graph))
        for value in graph.initializers.values():
            if value.const_value is not None:
                value.const_value = replace(value.const_value)
    for attributes in holders:
        for name, old in attributes.data.items():
            if old.type == ir.AttributeType.TENSOR and old.value is not None:
                attributes[name] = ir.AttrTensor(name, replace(old.value), old.doc_string)
            elif old.type == ir.AttributeType.TENSORS and old.value:
                attributes[name] = ir.AttrTensors(name, [*map(replace, old.value)], old.doc_string)


def _load(
    chunks: Callable[[], Iterable[Any]], dtype: ir.DataType, shape: ir.Shape
) -> ir.TensorProtocol:
    if dtype.bitwidth < 8:  # onnx-ir knows how those are packed
        data = b"".join(map(bytes, chunks()))
        proto = onnx.TensorProto(data_type=dtype.value, dims=shape.numpy(), raw_data=data)
        return ir.serde.TensorProtoTensor(proto)
    values = np.empty(shape.numpy(), dtype.numpy())
    target, filled = values.reshape(-1).view(np.uint8), 0
    for part in (np.frombuffer(chunk, np.uint8) for chunk in chunks()):
        target[filled : filled + part.size] = part
        filled += part.size
    assert filled == target.size, "a tensor is not of its declared size"
    return ir.Tensor(values, dtype)
