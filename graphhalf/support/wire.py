"""Walking a protobuf message down to its tensors, without parsing or loading the rest.

Reading uses it to take large tensors out before protobuf parses a model, and writing uses it to put
them back. In between, a short token holds each one's place, and the message with its tokens is
called the skeleton. Only the lengths of the enclosing messages change on the way.
"""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, BinaryIO, NamedTuple, TypeVar

from graphhalf.support import limits
from graphhalf.support.progress import Progress
from graphhalf.support.protos import encode_varint, read_varint

Routes = Mapping[str, Mapping[int, str]]
"""For each kind of message on the way to a tensor: the fields that lead on, and their kinds.

The first kind is that of the file. A kind without an entry of its own is a tensor.
"""

_VARINT, _FIXED64, _DELIMITED, _FIXED32 = 0, 1, 2, 5
_LONGEST_HEADER = 20
# A tensor with more fields lists its values one by one, and is left to protobuf.
_MOST_TENSOR_FIELDS = 32
# Random, so that no file can hold a token by accident or by design.
_MARK = os.urandom(16)
_TOKEN_BYTES = len(_MARK) + 4

_Item = TypeVar("_Item")


class Truncated(ValueError):
    """A field runs past the end of the file."""


class OverLimit(ValueError):
    """The model is larger than `graphhalf.limits` allows."""


@dataclass(frozen=True, slots=True)
class Payload:
    """The bytes of one tensor, produced only when they are needed."""

    size: int
    chunks: Callable[[], Iterable[Any]]
    """Gives buffers in order. Each lasts until the next."""
    field: int | None = None
    """The number of the field that held it, if it comes straight from a file."""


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
Swap = Callable[[list[Field]], tuple[Field, list[Piece]] | None]
"""Gets a tensor's fields, and returns the one to replace with its replacement, or None."""


def size_of(pieces: Iterable[Piece]) -> int:
    """Returns the total number of bytes in the pieces."""
    return sum(len(piece) if isinstance(piece, bytes) else piece.size for piece in pieces)


def field_header(number: int, length: int) -> bytes:
    """Returns the tag and the length that precede the body of a length-delimited field."""
    return encode_varint(number << 3 | _DELIMITED) + encode_varint(length)


def token_for(items: list[_Item], item: _Item) -> bytes:
    """Appends an item to a list, and returns the token that stands for it."""
    items.append(item)
    return _MARK + (len(items) - 1).to_bytes(4, "little")


def item_for(items: Sequence[_Item], content: bytes) -> _Item | None:
    """Returns the item that a tensor's content stands for, or None if that is no token."""
    if len(content) == _TOKEN_BYTES and content.startswith(_MARK):
        return items[int.from_bytes(content[len(_MARK) :], "little")]
    return None


def read_skeleton(stream: BinaryIO, pieces: Sequence[Piece], most_bytes: int) -> bytes:
    """Joins the pieces of a stream from which the large tensors have been taken out."""
    if size_of(pieces) > most_bytes:
        raise OverLimit(f"over {round(most_bytes / 2**20)} MiB besides its weights")
    parts = []
    for piece in pieces:
        if isinstance(piece, Span):
            stream.seek(piece.start)
            parts.append(stream.read(piece.size))
        else:
            assert isinstance(piece, bytes)
            parts.append(piece)
    return b"".join(parts)


def put_back(
    skeleton: bytes,
    routes: Routes,
    items: Sequence[_Item],
    field_for: Callable[[_Item], list[Piece]],
) -> list[Piece]:
    """Returns the pieces of a whole message. `field_for` gives what replaces an item's token."""

    def holds_token(field: Field) -> bool:
        return skeleton.find(_MARK, field.body, field.end) >= 0

    def swap(fields: list[Field]) -> tuple[Field, list[Piece]] | None:
        for field in fields:
            if (item := item_for(items, skeleton[field.body : field.end])) is not None:
                return field, field_for(item)
        return None

    pieces: list[Piece] = [Span(0, len(skeleton))]
    if _MARK in skeleton:
        pieces = Splicer(io.BytesIO(skeleton), routes, holds_token, swap).splice(len(skeleton))
    return [skeleton[x.start : x.end] if isinstance(x, Span) else x for x in pieces]


def write_pieces(pieces: Sequence[Piece], stream: BinaryIO, progress: Progress) -> None:
    """Writes bytes and payloads to a stream, reading or encoding one payload at a time."""
    size, written = size_of(pieces), 0
    for piece in pieces:
        if isinstance(piece, Payload):
            for chunk in piece.chunks():
                written += stream.write(chunk)
                progress("Writing", written, size)
        else:
            assert isinstance(piece, bytes)
            written += stream.write(piece)
    assert written == size, "a payload is not of its declared size"


class Splicer:
    """Swaps one field in each tensor of interest.

    `is_of_interest` says whether a field is worth entering. `most` limits the number of messages
    of some kinds, and with the key "field" that of all fields.
    """

    def __init__(
        self,
        stream: BinaryIO,
        routes: Routes,
        is_of_interest: Callable[[Field], bool],
        swap: Swap,
        most: Mapping[str, int] | None = None,
    ) -> None:
        self._stream, self._routes = stream, routes
        self._is_of_interest, self._swap = is_of_interest, swap
        self._most, self._seen = most or {}, dict.fromkeys(most or (), 0)

    def splice(self, size: int) -> list[Piece]:
        """Returns the pieces that make up the stream's `size` bytes, with the fields swapped."""
        self._size = size
        return self._message(next(iter(self._routes)), 0, size, depth=0)

    def _message(self, kind: str, start: int, end: int, depth: int) -> list[Piece]:
        if depth > limits.NESTING:
            raise ValueError("it is nested too deeply")
        if (routes := self._routes.get(kind)) is None:
            return self._tensor(start, end)
        pieces: list[Piece] = []
        for field in self._fields(start, end):
            if not field.is_delimited or (inner_kind := routes.get(field.number)) is None:
                continue
            self._count(inner_kind)
            if self._is_of_interest(field):
                inner = self._message(inner_kind, field.body, field.end, depth + 1)
                if len(inner) > 1:
                    header = field_header(field.number, size_of(inner))
                    pieces += [Span(start, field.start), header, *inner]
                    start = field.end
        return [*pieces, Span(start, end)]

    def _count(self, kind: str) -> None:
        if kind in self._most:
            self._seen[kind] += 1
            if self._seen[kind] > self._most[kind]:
                raise OverLimit(f"more than {self._most[kind]:,} {kind}s")

    def _tensor(self, start: int, end: int) -> list[Piece]:
        fields = list(islice(self._fields(start, end), _MOST_TENSOR_FIELDS + 1))
        swapped = self._swap(fields) if len(fields) <= _MOST_TENSOR_FIELDS else None
        if swapped is None:
            return [Span(start, end)]
        old, new = swapped
        return [Span(start, old.start), *new, Span(old.end, end)]

    def _fields(self, start: int, end: int) -> Iterator[Field]:
        while start < end:
            self._count("field")
            field = self._field_at(start)
            if field.end > end:
                raise Truncated if end == self._size else ValueError("a field is too long")
            yield field
            start = field.end

    def _field_at(self, start: int) -> Field:
        self._stream.seek(start)
        # The padding ends a number that is cut short, so that it shows as truncation.
        header = self._stream.read(_LONGEST_HEADER) + b"\0\0"
        if header[0] & 0x87 == _DELIMITED and header[0] >= 8 and header[1] < 0x80:  # most are so
            return Field(header[0] >> 3, True, start, start + 2, start + 2 + header[1])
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
