"""Reading and replacing the values of a Const, however TensorFlow stores them."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from graphhalf.errors import InputError
from graphhalf.graphdef.ir.routes import FLOAT_VAL
from graphhalf.graphdef.ir.schema import NodeDef, TensorProto, TensorShapeProto, data_type_of
from graphhalf.precision.codecs import HALVES
from graphhalf.precision.floats import Array, Floats
from graphhalf.support import limits
from graphhalf.support.tensorflow_types import dtype_name
from graphhalf.support.text import shape_text
from graphhalf.support.wire import Payload

if TYPE_CHECKING:
    from graphhalf.graphdef.ir.graph import Graph

# For each type: how an element lies in tensor_content, and the list used in its absence.
_STORAGE = {
    "float32": ("<f4", "float_val"),
    "float64": ("<f8", "double_val"),
    "float16": ("<u2", "half_val"),
    "bfloat16": ("<u2", "half_val"),
    "bool": ("?", "bool_val"),
    "int8": ("i1", "int_val"),
    "int16": ("<i2", "int_val"),
    "int32": ("<i4", "int_val"),
    "int64": ("<i8", "int64_val"),
    "uint8": ("u1", "int_val"),
    "uint16": ("<u2", "int_val"),
    "uint32": ("<u4", "uint32_val"),
    "uint64": ("<u8", "uint64_val"),
    "qint8": ("i1", "int_val"),
    "quint8": ("u1", "int_val"),
    "qint32": ("<i4", "int_val"),
}
_ITEM_BYTES = {dtype: np.dtype(element).itemsize for dtype, (element, _) in _STORAGE.items()}
_LISTS = {name for _, name in _STORAGE.values()}


class Constant:
    """A Const node. Its type, shape and size are known without decoding a value."""

    __slots__ = ("_payload", "content_bytes", "count", "dtype", "graph", "node", "shape")

    def __init__(self, graph: "Graph", node: NodeDef) -> None:
        self.graph, self.node = graph, node
        tensor = self.tensor
        self.dtype = dtype_name(tensor.dtype)
        self.shape, self.count = _shape_and_count(tensor.tensor_shape.SerializeToString())
        self._payload = graph.payload_for(content := tensor.tensor_content)
        self.content_bytes = self._payload.size if self._payload else len(content)

    @property
    def tensor(self) -> TensorProto:
        """The node's TensorProto."""
        return self.node.attr["value"].tensor

    @property
    def is_streamed(self) -> bool:
        """True if the values are a payload outside the node, and so survive a change to it."""
        return self._payload is not None

    @property
    def is_numeric(self) -> bool:
        """True if the type is a number or a boolean that graphhalf can decode."""
        return self.dtype in _STORAGE

    @property
    def item_bytes(self) -> int:
        """The size of one value in bytes."""
        return _ITEM_BYTES[self.dtype]

    @property
    def is_list(self) -> bool:
        """True if the values are in a list such as `float_val`, and not in `tensor_content`.

        A list may stop early. Its last value then repeats, and an empty list means zeros.
        """
        return self._payload.field == FLOAT_VAL if self._payload else not self.content_bytes

    @property
    def stored_count(self) -> int:
        """The number of values in the file, which for a list can differ from `count`."""
        if content_bytes := self.content_bytes:
            return content_bytes // self.item_bytes
        return len(getattr(self.tensor, _STORAGE[self.dtype][1]))

    @property
    def stored_bytes(self) -> int:
        """The number of bytes that the values take in the file."""
        if self.dtype == "float32":
            return 4 * self.stored_count
        return self.content_bytes or int(self.tensor.ByteSize())

    @property
    def is_compact(self) -> bool:
        """True if so few values are stored that all of them, even in 8 bits, would take more."""
        return 4 * self.stored_count < self.count

    def stored_chunks(self) -> Iterator[Array]:
        """Yields the stored values in flat chunks. 16-bit floats are converted to float32."""
        element, list_name = _STORAGE[self.dtype]
        if self.content_bytes:
            buffers = self._payload.chunks() if self._payload else [self.tensor.tensor_content]
            chunks: Any = (np.frombuffer(buffer, element) for buffer in buffers)
        else:
            listed = getattr(self.tensor, list_name)
            wide = "<i4" if list_name in ("int_val", "half_val") else element
            chunks = [np.fromiter(listed, wide, len(listed)).astype(element)]
        left = self.count  # TensorFlow ignores the rest of a list that is too long
        for chunk in chunks:
            values, left = chunk[:left], max(left - chunk.size, 0)
            yield HALVES[self.dtype].widen(values) if self.dtype in HALVES else values

    def chunks(self) -> Iterator[Floats]:
        """Yields all values in flat chunks, or only the stored ones if the tensor is compact."""
        if self.stored_count == self.count or self.is_compact:
            return self.stored_chunks()
        return iter([self.values().reshape(-1)])

    def values(self) -> Array:
        """Returns all values as an array of the tensor's shape."""
        if self.count > max(limits.EXPANDED_TENSOR_VALUES, self.stored_count):
            raise InputError(
                f"{self.graph.label}: {self.node.name} has the shape {shape_text(self.shape)}, "
                f"past the limit of {limits.EXPANDED_TENSOR_VALUES:,} values that graphhalf "
                "holds in memory. Check that the graph is not damaged."
            )
        values, filled = None, 0
        for chunk in self.stored_chunks():
            if values is None:
                values = np.zeros(self.count, chunk.dtype)
            values[filled : filled + chunk.size] = chunk
            filled += chunk.size
        assert values is not None
        if filled:
            values[filled:] = values[filled - 1]
        return values.reshape(self.shape)


@lru_cache(maxsize=1024)
def _shape_and_count(serialized: bytes) -> tuple[tuple[int, ...], int]:
    """Parses a shape. It is cached, since a graph has few shapes and protobuf is slow."""
    shape = tuple(dim.size for dim in TensorShapeProto.FromString(serialized).dim)
    return shape, math.prod(shape)


def has_content(graph: "Graph", node: NodeDef) -> bool:
    """Returns whether a Const holds all its values as raw bytes, and not as a list."""
    payload = graph.payload_for(content := node.attr["value"].tensor.tensor_content)
    return payload.field != FLOAT_VAL if payload else bool(content)


def store(graph: "Graph", node: NodeDef, dtype: str, content: bytes | Payload) -> None:
    """Replaces a Const's type and values, and keeps all else that the node holds."""
    tensor = node.attr["value"].tensor
    for list_name in _LISTS:
        tensor.ClearField(list_name)  # type: ignore[arg-type]
    tensor.dtype = node.attr["dtype"].type = data_type_of(dtype)
    tensor.tensor_content = content if isinstance(content, bytes) else graph.token_for(content)
    node.ClearField("experimental_type")  # it would name the old type
