"""Reading a binary GraphDef, and leaving its large tensors on disk."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from graphhalf.errors import InputError, gist
from graphhalf.graphdef.ir import wire
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.support import limits
from graphhalf.support.files import explain_read_errors
from graphhalf.support.text import byte_size

_LARGE_TENSOR_BYTES = 2048
_CHUNK_BYTES = 2**19  # stays in the CPU's cache between being read, cast and written

_Opener = Callable[[], AbstractContextManager[Any]]


def read_binary(path: Path) -> Graph:
    """Reads a binary GraphDef. Its large tensors stay on disk until they are needed."""
    with explain_read_errors(path):
        state = path.stat()
    if state.st_size > limits.GRAPH_FILE_BYTES:
        raise InputError(
            f"{path} is {byte_size(state.st_size)}, over protobuf's limit of 2 GB, so it cannot "
            "be a valid graph. Split the model, or convert its checkpoint: graphhalf checkpoint."
        )
    return _scan(str(path), partial(_open_unchanged, path, state), state.st_size)


def from_bytes(label: str, data: bytes) -> Graph:
    """Parses a serialized GraphDef. Messages call it `label`."""
    return _scan(label, partial(io.BytesIO, data), len(data))


@contextmanager
def _open_unchanged(path: Path, before: os.stat_result) -> Iterator[Any]:
    with explain_read_errors(path), path.open("rb") as stream:
        now = os.fstat(stream.fileno())
        if (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns):
            raise InputError(f"{path} changed while it was being read. Run the command again.")
        yield stream


def _scan(label: str, open_source: _Opener, size: int) -> Graph:
    graph = Graph(label)

    def is_large(field: wire.Field) -> bool:
        return field.end - field.body >= _LARGE_TENSOR_BYTES

    def take_out(fields: list[wire.Field]) -> tuple[wire.Field, list[wire.Piece]] | None:
        # A packed float_val holds the same bytes as tensor_content would.
        values = [f for f in fields if f.number in (wire.TENSOR_CONTENT, wire.FLOAT_VAL)]
        if len(values) != 1 or not is_large(field := values[0]):
            return None
        chunks = partial(_read_chunks, label, open_source, field.body, field.end)
        token = graph.token_for(wire.Payload(field.end - field.body, chunks, field.number))
        return field, [wire.field_header(wire.TENSOR_CONTENT, len(token)), token]

    try:
        with open_source() as stream:
            pieces = wire.Splicer(stream, is_large, take_out).splice(size)
            graph.proto.ParseFromString(_join(pieces, stream))
    except wire.Truncated as error:
        raise InputError(
            f"{label} ends in the middle of a field: it is truncated, or not a TensorFlow graph. "
            "Download or export it again."
        ) from error
    except wire.OverLimit as error:
        raise InputError(
            f"{label} has {error}, which is past graphhalf's limit. "
            "If it is not damaged, prune it or split it first."
        ) from error
    except (ValueError, DecodeError) as error:
        raise InputError(
            f"{label} is not a TensorFlow graph, or it is damaged or nested more than "
            f"{limits.NESTING} deep ({gist(error)}). Download or export it again."
        ) from error
    graph.remember_as_read(wire.Payload(size, partial(_read_chunks, label, open_source, 0, size)))
    return graph


def _join(pieces: list[wire.Piece], stream: Any) -> bytes:
    if wire.size_of(pieces) > limits.STRUCTURE_BYTES:
        raise wire.OverLimit(f"over {limits.STRUCTURE_BYTES >> 20} MiB besides its weights")
    parts = []
    for piece in pieces:
        if isinstance(piece, wire.Span):
            stream.seek(piece.start)
            parts.append(stream.read(piece.size))
        else:
            parts.append(piece)
    return b"".join(parts)


def _read_chunks(label: str, open_source: _Opener, start: int, end: int) -> Iterator[memoryview]:
    buffer = memoryview(bytearray(min(_CHUNK_BYTES, end - start)))
    with open_source() as stream:
        stream.seek(start)
        for position in range(start, end, _CHUNK_BYTES):
            chunk = buffer[: end - position]
            if stream.readinto(chunk) != len(chunk):
                raise InputError(f"{label} shrank while it was being read. Run the command again.")
            yield chunk
