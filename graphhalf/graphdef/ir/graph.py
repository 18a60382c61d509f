"""A graph whose large tensors stay where they are until they are read or written."""

import io
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import BinaryIO, NamedTuple

from graphhalf.errors import OutputError
from graphhalf.graphdef.ir.routes import ROUTES, TENSOR_CONTENT
from graphhalf.graphdef.ir.schema import FunctionDef, GraphDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.support import limits, wire
from graphhalf.support.progress import Progress, no_progress
from graphhalf.support.wire import Payload


class AsRead(NamedTuple):
    """The bytes that a graph was read from, and the digest of what was parsed of them."""

    whole: Payload
    digest: tuple[int, int]


@dataclass(eq=False)
class Graph:
    """A GraphDef whose large tensors are held outside the protobuf message, as payloads."""

    label: str
    """What messages call it: usually the file's path."""
    proto: GraphDef = field(default_factory=GraphDef)
    """The message. A large tensor's content is replaced by a token that stands for a payload."""
    payloads: list[Payload] = field(default_factory=list)
    as_read: AsRead | None = None

    @cached_property
    def scopes(self) -> dict[str, Scope]:
        """The scope of each function, by name. That of the main graph is under the empty name."""
        functions = [Scope(self, function) for function in self.proto.library.function]
        return {"": Scope(self, None)} | {scope.name: scope for scope in functions if scope.name}

    @property
    def main(self) -> Scope:
        """The scope of the main graph."""
        return self.scopes[""]

    @property
    def is_as_read(self) -> bool:
        """True if the graph is unchanged since it was read. It is compared anew on each call."""
        return self.as_read is not None and self.as_read.digest == _digest(self._skeleton())

    def remember_as_read(self, whole: Payload) -> None:
        """Records the graph's present state as unchanged, and `whole` as the bytes of its file."""
        self.as_read = AsRead(whole, _digest(self._skeleton()))

    def copy(self) -> "Graph":
        """Returns a copy that can be edited on its own. The payloads are shared."""
        clone = Graph(self.label, payloads=list(self.payloads), as_read=self.as_read)
        clone.proto.CopyFrom(self.proto)
        return clone

    def add_function(self, function: FunctionDef) -> None:
        """Adds a copy of a function to the graph's library."""
        self.proto.library.function.append(function)
        self.scopes[function.signature.name] = Scope(self, self.proto.library.function[-1])

    def keep_functions(self, names: Container[str]) -> None:
        """Removes every function from the library, except those in `names`."""
        library = self.proto.library
        for index in reversed(range(len(library.function))):
            if (name := library.function[index].signature.name) not in names:
                if name:
                    self.scopes.pop(name, None)
                del library.function[index]

    def token_for(self, payload: Payload) -> bytes:
        """Registers a payload, and returns the token to store as the tensor's content."""
        return wire.token_for(self.payloads, payload)

    def payload_for(self, content: bytes) -> Payload | None:
        """Returns the payload that a tensor's content stands for, or None if it is no token."""
        return wire.item_for(self.payloads, content)

    def serialized(self, *, any_size: bool = False) -> "Serialized":
        """Returns the graph ready to be written. Over 2 GB it is refused, unless `any_size`."""
        skeleton = self._skeleton()
        if self.as_read and self.as_read.digest == _digest(skeleton):
            return Serialized(self.as_read.whole.size, [self.as_read.whole])

        def field_for(payload: Payload) -> list[wire.Piece]:
            return [wire.field_header(payload.field or TENSOR_CONTENT, payload.size), payload]

        pieces = wire.put_back(skeleton, ROUTES, self.payloads, field_for)
        size = wire.size_of(pieces)
        if size > limits.GRAPH_FILE_BYTES and not any_size:
            raise OutputError(
                f"{self.label}: the result would be over protobuf's limit of 2 GB, and nothing "
                "could load it. Use --keep to leave some weights in their smaller type."
            )
        return Serialized(size, pieces)

    def _skeleton(self) -> bytes:
        return self.proto.SerializeToString(deterministic=True)


def _digest(skeleton: bytes) -> tuple[int, int]:
    """Returns a digest for use within this process. Python's own hash avoids loading OpenSSL."""
    return len(skeleton), hash(skeleton)


@dataclass(frozen=True)
class Serialized:
    """A graph's bytes. Their count is known before any tensor is read or encoded."""

    size: int
    _pieces: list[wire.Piece]

    def write(self, stream: BinaryIO, progress: Progress = no_progress) -> None:
        """Writes the bytes to a stream, reading or encoding one payload at a time."""
        wire.write_pieces(self._pieces, stream, progress)

    def to_bytes(self) -> bytes:
        """Returns the whole serialized graph in memory."""
        stream = io.BytesIO()
        self.write(stream)
        return stream.getvalue()
