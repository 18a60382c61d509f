"""Vector quantization: one byte stands for several values, as an index into a fixed codebook.

The codebooks suit values of a bell-shaped distribution. `tools/make_codebooks.py` trained them.
"""

import math
from functools import cache
from importlib import resources

import numpy as np

from graphhalf.precision.floats import Array, Floats

DIMENSIONS = (1, 2, 3, 4, 8)
"""How many values a byte can stand for. With one, it is simply that value."""
ENTRIES = 256
UNIT = 16
"""The root mean square of the values that the codebooks were trained on."""
SECOND_STAGE = 3 / 32
"""The factor on a second codebook, which codes the error that the first has left."""

Stages = tuple[int, ...]
"""The dimension of each codebook that a column is coded with: one, or two that are added."""


@cache
def codebook(dimension: int) -> Array:
    """Returns int8 of dimension x entries. A negative byte counts entries from the end."""
    if dimension == 1:
        return np.arange(ENTRIES, dtype=np.uint8).view(np.int8)[None]
    data = resources.files(__package__).joinpath("codebooks.bin").read_bytes()
    start = sum(each for each in DIMENSIONS[1:] if each < dimension)
    return np.frombuffer(data, np.int8).reshape(-1, ENTRIES)[start : start + dimension]


def code_counts(stages: Stages, length: int) -> list[int]:
    """Returns the number of bytes that each stage needs for a column of that length."""
    return [math.ceil(length / dimension) for dimension in stages]


def encode_column(values: Floats, stages: Stages) -> Array:
    """Returns the bytes of one stage after another."""
    codes = _nearest(values, stages[0])
    if len(stages) == 1:
        return codes
    left = values - _looked_up(codes, stages[0], len(values))
    return np.concatenate([codes, _nearest(left / np.float32(SECOND_STAGE), stages[1])])


def decode_columns(codes: Array, stages: Stages, length: int) -> Floats:
    """Decodes one column, or bytes x columns into values x columns."""
    split = math.ceil(length / stages[0])
    values = _looked_up(codes[:split], stages[0], length)
    if len(stages) > 1:
        values += np.float32(SECOND_STAGE) * _looked_up(codes[split:], stages[1], length)
    return values


def _looked_up(codes: Array, dimension: int, length: int) -> Floats:
    """A column is cut into `dimension` runs, and a byte stands for one value of each."""
    values = _entries(dimension)[:-1].take(codes, axis=1)
    return values.reshape(-1, *codes.shape[1:])[:length]


def _nearest(values: Floats, dimension: int) -> Array:
    if dimension == 1:
        return np.asarray(np.rint(values).clip(-128, 127), np.int8)
    runs = np.zeros((dimension + 1, math.ceil(len(values) / dimension)), np.float32)
    runs.reshape(-1)[: len(values)] = values
    runs[-1] = 1
    return np.asarray((runs.T @ _entries(dimension)).argmax(axis=1), np.uint8).view(np.int8)


@cache
def _entries(dimension: int) -> Floats:
    """Has a last row of -|entry|^2 / 2, so that the nearest entry gives the largest product."""
    entries = codebook(dimension).astype(np.float32)
    return np.vstack([entries, -np.square(entries).sum(axis=0) / 2])
