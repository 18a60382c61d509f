"""CRC-32C as TensorFlow stores it. The standard library has only the other CRC-32."""

from functools import cache

import numpy as np

from graphhalf.precision.floats import Array

_POLYNOMIAL = 0x82F63B78
_LANE_BYTES = 256
_FEWEST_LANES = 64  # below this, NumPy's overhead outweighs its speed


def masked_crc32c(data: bytes) -> int:
    """Rotated and offset, so that data may hold checksums of its own."""
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def crc32c(data: bytes) -> int:
    crc, lanes = 0xFFFFFFFF, len(data) // _LANE_BYTES
    if lanes >= _FEWEST_LANES:
        # A CRC is linear, so stretches of the data can be summed side by side and then joined.
        rows = np.frombuffer(data, np.uint8, lanes * _LANE_BYTES).reshape(lanes, _LANE_BYTES)
        a, b, c, d = _lane_of_zeros()
        for lane in _advance(np.zeros(lanes, np.uint32), rows).tolist():
            crc = a[crc & 255] ^ b[crc >> 8 & 255] ^ c[crc >> 16 & 255] ^ d[crc >> 24] ^ lane
        data = data[lanes * _LANE_BYTES :]
    table = _byte_table()
    for byte in data:
        crc = table[(crc ^ byte) & 255] ^ crc >> 8
    return crc ^ 0xFFFFFFFF


def _advance(crcs: Array, rows: Array) -> Array:
    """Each of `crcs` after the bytes of its row."""
    table = np.array(_byte_table(), np.uint32)
    for column in rows.T:
        crcs = table[crcs.astype(np.uint8) ^ column] ^ crcs >> 8
    return crcs


@cache
def _byte_table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ _POLYNOMIAL * (crc & 1) for crc in table]
    return table


@cache
def _lane_of_zeros() -> list[list[int]]:
    """What a lane of zeros makes of each value of each of a CRC's four bytes."""
    zeros = np.zeros((256, _LANE_BYTES), np.uint8)
    values = np.arange(256, dtype=np.uint32)
    return [_advance(values << shift, zeros).tolist() for shift in (0, 8, 16, 24)]
