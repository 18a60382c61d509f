"""Writing ONNX as one file, or as a model and a data file, and streaming its large tensors."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
import onnx_ir as ir

from graphhalf.errors import GraphhalfError, InputError, OutputError, gist
from graphhalf.onnx.messages import (
    OMITTED_OUTPUT,
    RAW_DATA,
    ROUTES,
    has_placeholders,
    restore_originals,
)
from graphhalf.onnx.tensors import byte_chunks, is_large, replace_tensors
from graphhalf.onnx.values import graphs_of
from graphhalf.support import limits, wire
from graphhalf.support.files import scratch_folder
from graphhalf.support.progress import Progress, no_progress

_LONGEST_FILE_NAME = "x" * 255
# A runtime can map a tensor that starts on a page. For small ones the padding would cost too much.
_PAGE_BYTES, _LINE_BYTES, _WORTH_A_PAGE = 4096, 64, 2**20


class Serialized:
    """A model that is ready to be written, and whose size is known before any tensor is encoded."""

    def __init__(self, model: ir.Model) -> None:
        with _naming_omitted_outputs(model):
            proto, self._payloads = to_skeleton(model)
        self._skeleton = proto.SerializeToString(deterministic=True)
        if has_placeholders(self._skeleton):
            restore_originals(proto)
            self._skeleton = proto.SerializeToString(deterministic=True)
        self._pieces = wire.put_back(self._skeleton, ROUTES, self._payloads, _as_raw_data)

    @cached_property
    def needs_data_file(self) -> bool:
        """True if it is over protobuf's limit of 2 GB as one file."""
        return wire.size_of(self._pieces) > limits.ONNX_FILE_BYTES

    @property
    def size(self) -> int:
        """The size in bytes. With a data file, it is that of both, for the longest name."""
        if not self.needs_data_file:
            return wire.size_of(self._pieces)
        return wire.size_of(self.data_pieces) + len(self.without_data(_LONGEST_FILE_NAME))

    def write(self, stream: BinaryIO, progress: Progress = no_progress) -> None:
        """Writes the model as one file, or raises OutputError if that would be over 2 GB."""
        if self.needs_data_file:
            raise OutputError(
                "The model is over protobuf's limit of 2 GB, and this step needs it in one piece. "
                "Cut it with --outputs."
            )
        wire.write_pieces(self._pieces, stream, progress)

    def to_bytes(self) -> bytes:
        """Returns what `write` would write."""
        self.write(stream := io.BytesIO())
        return stream.getvalue()

    @property
    def data_pieces(self) -> list[wire.Piece]:
        """The content of the data file: each large tensor, after the padding that aligns it."""
        pieces, end = list[wire.Piece](), 0
        for payload, offset in self._offsets():
            pieces += [bytes(offset - end), payload]
            end = offset + payload.size
        return pieces

    def without_data(self, data_file: str) -> bytes:
        """Returns the model's own file, if its large tensors are in a data file of this name."""

        def as_reference(place: tuple[wire.Payload, int]) -> list[wire.Piece]:
            reference = onnx.TensorProto(data_location=onnx.TensorProto.EXTERNAL)
            entries = {"location": data_file, "offset": place[1], "length": place[0].size}
            for key, value in entries.items():
                reference.external_data.add(key=key, value=str(value))
            return [reference.SerializeToString()]

        pieces = wire.put_back(self._skeleton, ROUTES, [*self._offsets()], as_reference)
        if wire.size_of(pieces) > limits.ONNX_FILE_BYTES:
            raise OutputError(
                "The result would be over protobuf's limit of 2 GB even with its large tensors "
                "in a data file. Try --slim, or cut the model with --prune."
            )
        wire.write_pieces(pieces, stream := io.BytesIO(), no_progress)
        return stream.getvalue()

    def _offsets(self) -> Iterator[tuple[wire.Payload, int]]:
        offset = 0
        for payload in self._payloads:
            offset += -offset % (_PAGE_BYTES if payload.size >= _WORTH_A_PAGE else _LINE_BYTES)
            yield payload, offset
            offset += payload.size


def serialized(model: ir.Model) -> bytes:
    """Returns the bytes of the model's file. Raises OutputError if those are over 2 GB."""
    return Serialized(model).to_bytes()


def write_scratch_copy(model: ir.Model, path: Path) -> Path:
    """Writes a model of any size for a runtime to load, with a data file if it needs one."""
    return _write_files(Serialized(model), path)


@contextmanager
def loadable(model: ir.Model) -> Iterator[bytes | str]:
    """Gives the model's bytes, or the path of a temporary copy if it is over 2 GB."""
    if (data := Serialized(model)).needs_data_file:
        with scratch_folder() as scratch:
            yield str(_write_files(data, scratch / "model.onnx"))
    else:
        yield data.to_bytes()


def _write_files(data: Serialized, path: Path) -> Path:
    if data.needs_data_file:
        with (data_file := path.with_name(f"{path.name}.data")).open("wb") as stream:
            wire.write_pieces(data.data_pieces, stream, no_progress)
        path.write_bytes(data.without_data(data_file.name))
    else:
        with path.open("wb") as stream:
            data.write(stream)
    return path


def to_skeleton(
    model: ir.Model, stays: Callable[[ir.TensorProtocol], bool] = lambda tensor: False
) -> tuple[onnx.ModelProto, list[wire.Payload]]:
    """Returns the model's message with a token for each large tensor, and what those stand for.

    A tensor for which `stays` is true keeps its values. The model is left as it was.
    """
    payloads: list[wire.Payload] = []
    originals: dict[int, ir.TensorProtocol] = {}

    def take_out(tensor: ir.TensorProtocol) -> ir.TensorProtocol:
        if not _is_streamed(tensor) or stays(tensor):
            return tensor
        token = wire.token_for(payloads, wire.Payload(tensor.nbytes, partial(byte_chunks, tensor)))
        originals[id(stand_in := _holding(token, tensor))] = tensor
        return stand_in

    try:
        replace_tensors(model, take_out)
        with _without_initializer_types(model):
            return _serialize(model), payloads
    finally:
        if originals:
            replace_tensors(model, lambda tensor: originals.get(id(tensor), tensor))


def _is_streamed(tensor: ir.TensorProtocol) -> bool:
    # A list of integers stays one, since it can be much smaller than raw data.
    if isinstance(tensor, ir.serde.TensorProtoTensor):
        return is_large(len(tensor.raw.raw_data))
    return not tensor.dtype.is_string() and is_large(tensor.nbytes)


def _holding(token: bytes, tensor: ir.TensorProtocol) -> ir.TensorProtocol:
    """Returns a tensor that is written like this one, except that its raw data is the token."""
    return ir.LazyTensor(
        lambda: ir.Tensor(np.frombuffer(token, np.uint8)),
        tensor.dtype,
        ir.Shape(tensor.shape.numpy()),
        name=tensor.name,
        doc_string=tensor.doc_string,
        metadata_props={**tensor.metadata_props},
    )


@contextmanager
def _naming_omitted_outputs(model: ir.Model) -> Iterator[None]:
    """onnx-ir drops omitted outputs at the end of a node, but OpenCV counts those of an LSTM."""
    nodes = (node for graph in graphs_of(model) for node in graph)
    omitted = [value for node in nodes for value in node.outputs if not value.name]
    try:
        for value in omitted:
            value.name, value.type, value.shape = OMITTED_OUTPUT, None, None
        yield
    finally:
        for value in omitted:
            value.name = ""


@contextmanager
def _without_initializer_types(model: ir.Model) -> Iterator[None]:
    """onnx-ir describes each initializer again, which costs bytes and is wrong for a sparse one."""
    stored = (value for graph in graphs_of(model) for value in graph.initializers.values())
    inner = [x for x in stored if not (x.is_graph_input() or x.is_graph_output())]
    before = [(x, x.type, x.shape, x.doc_string, {**x.metadata_props}) for x in inner]
    try:
        for value in inner:
            value.type = value.shape = value.doc_string = None
            value.metadata_props.clear()
        yield
    finally:
        for value, type, shape, doc_string, metadata in before:
            value.type, value.shape, value.doc_string = type, shape, doc_string
            value.metadata_props.update(metadata)


def _serialize(model: ir.Model) -> onnx.ModelProto:
    """Returns the model's message, and unwraps any error from encoding a weight on the way."""
    try:
        return ir.serde.serialize_model(model)
    except ir.serde.SerdeError as error:
        cause: BaseException = error
        while isinstance(cause, ir.serde.SerdeError) and cause.__cause__:
            cause = cause.__cause__
        if isinstance(cause, GraphhalfError | MemoryError):
            raise cause from None
        raise InputError(
            f"A part of the model cannot be written ({gist(cause)}). Export the model again."
        ) from error


def _as_raw_data(payload: wire.Payload) -> list[wire.Piece]:
    return [wire.field_header(RAW_DATA, payload.size), payload]
