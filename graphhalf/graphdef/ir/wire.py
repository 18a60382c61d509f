"""Walking a serialized GraphDef down to its tensors, without parsing or loading the rest.

Reading uses it to take large tensors out before protobuf parses the graph, and writing uses it to
put them back. Only the lengths of the enclosing messages change on the way.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from graphhalf.support import limits
from graphhalf.support.protos import encode_varint, read_varint

TENSOR_CONTENT, FLOAT_VAL = 4, 5

# For each message on the way to a tensor: the fields that lead on, and what they hold.
_ROUTES: dict[str, dict[int, str]] = {
    "graph": {1: "node", 2: "library"},
    "library": {1: "function"},
    "function": {3: "node"},
    "node": {5: "attr entry"},
    "attr entry": {2: "attr value"},
    "attr value": {8: "tensor"},
}
_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_LONGEST_HEADER = 20
# A tensor with more fields lists its values one by one, and is left to protobuf.
_MOST_TENSOR_FIELDS = 32


class Truncated(ValueError):
    """A field runs past the end of the file."""


class OverLimit(ValueError):
    """The graph is larger than `graphhalf.limits` allows."""


@dataclass(frozen=True, slots=True)
class Payload:
    """The bytes of one tensor, produced only when they are needed."""

    size: int
    chunks: Callable[[], Iterable[Any]]
    """Gives buffers in order. Each lasts until the next."""
    field: int = TENSOR_CONTENT


class Field(NamedTuple):
    """One protobuf field: its number, and the offsets of its header, its body and its end."""

    number: int
    is_delimited: bool
    start: int
    body: int
    end: int


class Span(NamedTuple):
    """Bytes of the scanned stream that stay as they are."""

    start: int
    end: int

    @property
    def size(self) -> int:
        """The number of bytes in the span."""
        return self.end - self.start


Piece = bytes | Span | Payload


def size_of(pieces: Iterable[Piece]) -> int:
    """Returns the total number of bytes in the pieces."""
    return sum(len(piece) if isinstance(piece, bytes) else piece.size for piece in pieces)


def field_header(number: int, length: int) -> bytes:
    """Returns the tag and the length that precede the body of a length-delimited field."""
    return encode_varint(number << 3 | _DELIMITED) + encode_varint(length)


class Splicer:
    """Swaps one field in each tensor of interest.

    `is_of_interest` says whether a field is worth entering. `swap` gets a tensor's fields, and
    returns the one to replace with its replacement, or None.
    """

    def __init__(
        self,
        stream: BinaryIO,
        is_of_interest: Callable[[Field], bool],
        swap: Callable[[list[Field]], tuple[Field, list[Piece]] | None],
    ) -> None:
        self._stream, self._is_of_interest, self._swap = stream, is_of_interest, swap
        self._nodes_seen = self._fields_seen = 0

    def splice(self, size: int) -> list[Piece]:
        """Returns the pieces that make up the stream's `size` bytes, with the fields swapped."""
        self._size = size
        return self._message("graph", 0, size)

    def _message(self, kind: str, start: int, end: int) -> list[Piece]:
        if kind == "tensor":
            return self._tensor(start, end)
        pieces: list[Piece] = []
        routes = _ROUTES[kind]
        for field in self._fields(start, end):
            inner_kind = routes.get(field.number) if field.is_delimited else None
            if inner_kind == "node":
                self._nodes_seen += 1
            if self._nodes_seen > limits.NODES:
                raise OverLimit(f"more than {limits.NODES:,} nodes")
            if inner_kind and self._is_of_interest(field):
                inner = self._message(inner_kind, field.body, field.end)
                if len(inner) > 1:
                    header = field_header(field.number, size_of(inner))
                    pieces += [Span(start, field.start), header, *inner]
                    start = field.end
        return [*pieces, Span(start, end)]

    def _tensor(self, start: int, end: int) -> list[Piece]:
        fields = list(islice(self._fields(start, end), _MOST_TENSOR_FIELDS + 1))
        swapped = self._swap(fields) if len(fields) <= _MOST_TENSOR_FIELDS else None
        if swapped is None:
            return [Span(start, end)]
        old, new = swapped
        return [Span(start, old.start), *new, Span(old.end, end)]

    def _fields(self, start: int, end: int) -> Iterator[Field]:
        while start < end:
            self._fields_seen += 1
            if self._fields_seen > limits.FIELDS_SCANNED:
                raise OverLimit(f"more than {limits.FIELDS_SCANNED:,} fields")
            field = self._field_at(start)
            if field.end > end:
                raise Truncated if end == self._size else ValueError("a field is too long")
            yield field
            start = field.end

    def _field_at(self, start: int) -> Field:
        self._stream.seek(start)
        # The padding ends a number that is cut short, so that it shows as truncation.
        header = self._stream.read(_LONGEST_HEADER) + b"\0\0"
        tag, body = read_varint(header, 0)
        wire_type = tag & 7
        if wire_type == _DELIMITED:
            length, body = read_varint(header, body)
        elif wire_type == _VARINT:
            length = read_varint(header, body)[1] - body
        elif wire_type in (_FIXED32, _FIXED64):
            length = 4 if wire_type == _FIXED32 else 8
        else:
            raise ValueError(f"unknown wire type at byte {start:,}")
        if tag < 8:
            raise ValueError(f"field number zero at byte {start:,}")
        return Field(tag >> 3, wire_type == _DELIMITED, start, start + body, start + body + length)
