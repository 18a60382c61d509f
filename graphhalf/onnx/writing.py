"""Serializing ONNX without holding a second copy of the weights."""

import io
from collections.abc import Container
from typing import Any, BinaryIO

import onnx
import onnx_ir as ir

from graphhalf.errors import GraphhalfError, OutputError
from graphhalf.onnx.messages import to_message
from graphhalf.onnx.values import stored_tensor
from graphhalf.support import limits
from graphhalf.support.progress import Progress, no_progress, tracked
from graphhalf.support.protos import encode_varint

_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
_LARGE_BYTES = 2**20


class Serialized:
    """A model that is ready to be written, and whose size is known.

    Large initializers are left out of the message, and streamed at the end of its graph.
    """

    def __init__(self, model: ir.Model) -> None:
        copy, self._pieces = model.clone(), list[bytes | ir.TensorProtocol]()
        stand_in, large = ir.tensor([], ir.DataType.FLOAT), {}
        for name, value in copy.graph.initializers.items():
            tensor = stored_tensor(value)
            if tensor is not None and not tensor.dtype.is_string() and tensor.nbytes > _LARGE_BYTES:
                large[name], value.const_value = tensor, stand_in
        proto = _as_message(copy)
        _remove_named(proto.graph.initializer, large)
        for name, tensor in large.items():
            head = onnx.TensorProto(name=name, data_type=tensor.dtype, dims=tensor.shape.numpy())
            data = head.SerializeToString() + _header(_RAW_DATA, tensor.nbytes)
            self._pieces += [_header(_INITIALIZER, len(data) + tensor.nbytes) + data, tensor]
        if large:
            self._pieces.insert(0, proto.graph.SerializeToString(deterministic=True))
            self._pieces.insert(0, _header(_GRAPH, self.size))
            proto.ClearField("graph")
        self._pieces.insert(0, proto.SerializeToString(deterministic=True))

    @property
    def size(self) -> int:
        """The size of the file in bytes."""
        return sum(len(each) if isinstance(each, bytes) else each.nbytes for each in self._pieces)

    def write(self, stream: BinaryIO, progress: Progress = no_progress) -> None:
        """Writes the model to a stream, or raises OutputError if it is over 2 GB."""
        if self.size > limits.GRAPH_FILE_BYTES:
            raise OutputError(
                "The result would be over protobuf's limit of 2 GB, and graphhalf writes no "
                "external data. Try --dtype uint8 --ops all."
            )
        for piece in tracked(self._pieces, "Writing", progress):
            stream.write(piece if isinstance(piece, bytes) else piece.tobytes())


def serialized(model: ir.Model) -> bytes:
    """Returns the bytes of the model's file."""
    Serialized(model).write(stream := io.BytesIO())
    return stream.getvalue()


def _as_message(model: ir.Model) -> onnx.ModelProto:
    """Returns the model's message, and unwraps any error from encoding a weight on the way."""
    try:
        return to_message(model)
    except ir.serde.SerdeError as error:
        cause: BaseException = error
        while isinstance(cause, ir.serde.SerdeError) and cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, GraphhalfError | MemoryError):
            raise cause from None
        raise


def _header(field: int, length: int) -> bytes:
    return bytes([field << 3 | 2]) + encode_varint(length)


def _remove_named(messages: Any, names: Container[str]) -> None:
    for index in reversed(range(len(messages))):
        if messages[index].name in names:
            del messages[index]
