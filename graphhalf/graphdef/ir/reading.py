"""Reading a binary GraphDef, and leaving its large tensors on disk."""

import io
from functools import partial
from pathlib import Path

from google.protobuf.message import DecodeError

from graphhalf.errors import InputError, gist
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.routes import FLOAT_VAL, ROUTES, TENSOR_CONTENT
from graphhalf.support import limits, wire
from graphhalf.support.chunks import Opener, opener_of, read_chunks
from graphhalf.support.text import byte_size

_LARGE_TENSOR_BYTES = 2048


def read_binary(path: Path) -> Graph:
    """Reads a binary GraphDef. Its large tensors stay on disk until they are needed."""
    open_source, size = opener_of(path)
    if size > limits.GRAPH_FILE_BYTES:
        raise InputError(
            f"{path} is {byte_size(size)}, over protobuf's limit of 2 GB, so it cannot "
            "be a valid graph. Split the model, or convert its checkpoint: graphhalf checkpoint."
        )
    return _scan(str(path), open_source, size)


def from_bytes(label: str, data: bytes) -> Graph:
    """Parses a serialized GraphDef. Messages call it `label`."""
    return _scan(label, partial(io.BytesIO, data), len(data))


def _scan(label: str, open_source: Opener, size: int) -> Graph:
    graph = Graph(label)

    def is_large(field: wire.Field) -> bool:
        return field.end - field.body >= _LARGE_TENSOR_BYTES

    def take_out(fields: list[wire.Field]) -> tuple[wire.Field, list[wire.Piece]] | None:
        # A packed float_val holds the same bytes as tensor_content would.
        values = [f for f in fields if f.number in (TENSOR_CONTENT, FLOAT_VAL)]
        if len(values) != 1 or not is_large(field := values[0]):
            return None
        chunks = partial(read_chunks, label, open_source, field.body, field.end)
        token = graph.token_for(wire.Payload(field.end - field.body, chunks, field.number))
        return field, [wire.field_header(TENSOR_CONTENT, len(token)), token]

    try:
        with open_source() as stream:
            most = {"node": limits.NODES, "field": limits.FIELDS_SCANNED}
            pieces = wire.Splicer(stream, ROUTES, is_large, take_out, most).splice(size)
            graph.proto.ParseFromString(wire.read_skeleton(stream, pieces, limits.STRUCTURE_BYTES))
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
    graph.remember_as_read(wire.Payload(size, partial(read_chunks, label, open_source, 0, size)))
    return graph
