"""A graph whose large tensors stay where they are until they are read or written."""

import dataclasses
import io
import os
from dataclasses import dataclass
from typing import BinaryIO

from graphhalf.errors import OutputError
from graphhalf.graphdef import wire
from graphhalf.graphdef.schema import GraphDef, TensorProto, new_graph_def
from graphhalf.graphdef.wire import Payload
from graphhalf.support import limits
from graphhalf.support.progress import Progress, no_progress

# Random, so that no file can hold a token by accident or by design.
_MARK = os.urandom(16)
_TOKEN_BYTES = len(_MARK) + 4


@dataclass
class Graph:
    label: str
    """What messages call it: usually the file's path."""
    proto: GraphDef = dataclasses.field(default_factory=new_graph_def)
    """In place of a large tensor's content it holds a token, which stands for a payload."""
    payloads: list[Payload] = dataclasses.field(default_factory=list)
    as_read: Payload | None = None
    """All the bytes that it was read from. A copy, being there to be edited, has none."""

    def copy(self) -> "Graph":
        twin = Graph(self.label, payloads=list(self.payloads))
        twin.proto.CopyFrom(self.proto)
        return twin

    def token_for(self, payload: Payload) -> bytes:
        self.payloads.append(payload)
        return _MARK + (len(self.payloads) - 1).to_bytes(4, "little")

    def payload_of(self, tensor: TensorProto) -> Payload | None:
        return self._payload_for(tensor.tensor_content)

    def serialized(self) -> "Serialized":
        if self.as_read:
            return Serialized(self.as_read.size, b"", [self.as_read])
        skeleton: bytes = self.proto.SerializeToString(deterministic=True)

        def holds_token(field: wire.Field) -> bool:
            return skeleton.find(_MARK, field.body, field.end) >= 0

        def put_back(fields: list[wire.Field]) -> tuple[wire.Field, list[wire.Piece]] | None:
            for field in fields:
                if payload := self._payload_for(skeleton[field.body : field.end]):
                    return field, [wire.field_header(payload.field, payload.size), payload]
            return None

        pieces = wire.Splicer(io.BytesIO(skeleton), holds_token, put_back).splice(len(skeleton))
        size = wire.size_of(pieces)
        if size > limits.GRAPH_FILE_BYTES:
            raise OutputError(
                f"{self.label}: the result would be over protobuf's limit of 2 GB, and nothing "
                "could load it. Leave some weights narrow with --keep."
            )
        return Serialized(size, skeleton, pieces)

    def _payload_for(self, content: bytes) -> Payload | None:
        if len(content) == _TOKEN_BYTES and content.startswith(_MARK):
            return self.payloads[int.from_bytes(content[len(_MARK) :], "little")]
        return None


@dataclass(frozen=True)
class Serialized:
    """A graph's bytes. Their count is known before any tensor is read or encoded."""

    size: int
    _skeleton: bytes
    _pieces: list[wire.Piece]

    def write(self, stream: BinaryIO, progress: Progress = no_progress) -> None:
        written = 0
        for piece in self._pieces:
            if isinstance(piece, Payload):
                for chunk in piece.chunks():
                    written += stream.write(chunk)
                    progress("Writing", written, self.size)
            elif isinstance(piece, wire.Span):
                written += stream.write(self._skeleton[piece.start : piece.end])
            else:
                written += stream.write(piece)
        assert written == self.size, "a payload is not of its declared size"

    def to_bytes(self) -> bytes:
        stream = io.BytesIO()
        self.write(stream)
        return stream.getvalue()
