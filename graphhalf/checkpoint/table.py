"""Reading the sorted key-value table in which TensorFlow keeps a checkpoint's index.

A table is a run of checksummed blocks. Its footer points to a last block, which lists the others.
Whatever is wrong with one raises ValueError.
"""

import os
from collections.abc import Iterator
from typing import BinaryIO

import cramjam
import google_crc32c

from graphhalf.checkpoint import limits
from graphhalf.checkpoint.footer import FOOTER_BYTES, is_table
from graphhalf.support.protos import read_varint

TRAILER_BYTES = 5  # after each block: its kind of compression, then a checksum
_PLAIN, _SNAPPY = 0, 1


def masked_crc32c(data: bytes) -> int:
    """Returns TensorFlow's CRC-32C, which is rotated and offset so that data may hold checksums."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read_table(stream: BinaryIO, largest_block: int) -> Iterator[tuple[bytes, bytes]]:
    """Yields the table's keys and values in order. A block is read only once it is needed."""
    previous, name_bytes = None, 0
    for count, (key, value) in enumerate(_entries(stream, largest_block)):
        name_bytes += len(key)
        if count > limits.ENTRIES:
            raise ValueError(f"it has more than {limits.ENTRIES:,} entries")
        if name_bytes > limits.NAME_BYTES:
            raise ValueError(f"its names take more than {limits.NAME_BYTES:,} bytes")
        if len(value) > limits.RECORD_BYTES:
            raise ValueError(f"an entry has more than {limits.RECORD_BYTES:,} bytes")
        if previous is not None and key <= previous:
            raise ValueError("its names are out of order")
        previous = key
        yield key, value


def _entries(stream: BinaryIO, largest_block: int) -> Iterator[tuple[bytes, bytes]]:
    if not is_table(stream):
        raise ValueError("it is cut short, or is no checkpoint")
    end = stream.seek(-FOOTER_BYTES, os.SEEK_END)
    footer = stream.read(FOOTER_BYTES)
    _, _, position = _read_handle(footer, 0)  # of a block that TensorFlow leaves empty

    def block_at(offset: int, size: int) -> bytes:
        if offset + size + TRAILER_BYTES > end:
            raise ValueError("a block lies outside the file")
        if size > largest_block:
            raise ValueError(f"a block has more than {largest_block:,} bytes")
        stream.seek(offset)
        return _unpacked(stream.read(size + 1), stream.read(4), largest_block)

    offset, size, _ = _read_handle(footer, position)
    next_offset = 0
    for _, handle in _read_block(block_at(offset, size)):
        offset, size, _ = _read_handle(handle, 0)
        if offset != next_offset:  # else entries would be skipped, or read without end
            raise ValueError("its blocks do not follow one another")
        next_offset = offset + size + TRAILER_BYTES
        yield from _read_block(block_at(offset, size))


def _read_handle(buffer: bytes, position: int) -> tuple[int, int, int]:
    """Returns a block's offset and size, and the position after them."""
    offset, position = read_varint(buffer, position)
    size, position = read_varint(buffer, position)
    return offset, size, position


def _unpacked(stored: bytes, checksum: bytes, largest_block: int) -> bytes:
    if masked_crc32c(stored) != int.from_bytes(checksum, "little"):
        raise ValueError("a block fails its checksum")
    block, compression = stored[:-1], stored[-1]
    if compression == _PLAIN:
        return block
    if compression != _SNAPPY or read_varint(block, 0)[0] > largest_block:
        raise ValueError("a block is too large, or compressed in an unknown way")
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError as error:
        raise ValueError("a compressed block cannot be unpacked") from error


def _read_block(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yields a block's entries. A key is stored as its difference from the key before it."""
    restart_points = int.from_bytes(block[-4:], "little")  # they only serve to search a block
    end = len(block) - 4 * (restart_points + 1)
    if end <= 0:
        raise ValueError("a block is empty or cut short")
    key, position = b"", 0
    while position < end:
        shared, position = read_varint(block, position)
        unshared, position = read_varint(block, position)
        value_size, position = read_varint(block, position)
        value_start = position + unshared
        if shared > len(key) or value_start + value_size > end:
            raise ValueError("an entry lies outside its block")
        if shared + unshared > limits.KEY_BYTES:
            raise ValueError(f"a name has more than {limits.KEY_BYTES:,} bytes")
        key = key[:shared] + block[position:value_start]
        position = value_start + value_size
        yield key, block[value_start:position]
