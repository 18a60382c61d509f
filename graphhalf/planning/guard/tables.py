"""Finding tables whose values lie close together and far from zero, like a city's coordinates.

The information in such a table is in the differences between its rows, so the rounding error has to
be small against the spread of a column, and not only against the size of its values.
"""

import math

import numpy as np

from graphhalf.core.dataflow import Kind, Operation
from graphhalf.core.weight import Weight
from graphhalf.precision.codecs import MOST_LOSS, Codec, HalfCodec
from graphhalf.precision.floats import Array
from graphhalf.precision.guard import Hazard
from graphhalf.precision.slices import root_mean_square

_MOST_OPS_FOLLOWED = 100
_FLOAT16_ROUNDING = 3e-4  # the usual error, as a share of a value


def lost_spread(weight: Weight, codec: Codec) -> Hazard | None:
    """Returns a hazard if rounding would blur the rows of a table or of a subtracted constant."""
    if weight.role == "kernel" and not weight.is_table:
        return None
    width = math.prod(weight.shape[1:]) if weight.is_table else _width(weight.shape)
    first = next(iter(weight.chunks()))  # the first rows stand for all
    if first.size < 2 * width:
        return None
    rows = first[: first.size // width * width].reshape(-1, width).astype(float)
    # Unlike a deviation, this spread is not misled by a row of zeros for padding.
    spreads = np.subtract(*np.quantile(rows, [0.85, 0.15], axis=0)) / 2
    sizes = np.median(np.abs(rows), axis=0)
    if isinstance(codec, HalfCodec):
        errors = np.median(np.abs(codec.rounded(rows.astype(np.float32)) - rows), axis=0)
        # Plain rounding in bfloat16 is coarser, but is no reason to keep a table.
        limit = MOST_LOSS * max(1, 2048 / codec.counts_up_to / 2)
    else:  # such a table is also too tight for levels
        errors, limit = _FLOAT16_ROUNDING * sizes, MOST_LOSS / 4
    is_lost = (errors > limit * spreads) & (spreads > 0)
    if not is_lost.any():
        return None
    if (weight.is_table and _is_blurred(errors, spreads, limit)) or _is_subtracted(weight):
        detail = f"its values lie too close together for {codec.name} to keep them apart"
        return Hazard("inexact", detail)
    return None


def _width(shape: tuple[int, ...]) -> int:
    """Returns the length of a row. A vector counts as one column."""
    sizes = [size for size in shape if size > 1]
    return sizes[-1] if len(sizes) > 1 else 1


def _is_blurred(errors: Array, spreads: Array, limit: float) -> bool:
    """True if the table as a whole loses its spread, and not only a few flat columns do."""
    return root_mean_square(errors * (spreads > 0)) > limit * root_mean_square(spreads)


def _is_subtracted(weight: Weight) -> bool:
    """True if the common part of the values is taken away, which leaves the error in plain view."""
    waiting = [weight.operation()]
    for operation in waiting:  # grows as it goes
        for reader in operation.readers:
            if reader.kind in (Kind.SUBTRACT, Kind.BATCH_NORM) or _is_shifted(operation, reader):
                return True
            is_passed_on = reader.kind in (Kind.LINEAR, Kind.LOOKUP, Kind.MULTIPLY, Kind.DIVIDE)
            if is_passed_on and reader not in waiting and len(waiting) < _MOST_OPS_FOLLOWED:
                waiting.append(reader)
    return False


def _is_shifted(data: Operation, reader: Operation) -> bool:
    """True if the reader adds a constant to the data, which can be a negative one."""
    others = [operand for operand in reader.operands if operand is not data]
    is_shift = reader.kind in (Kind.ADD, Kind.BATCH_NORM) and not data.is_constant
    return is_shift and all(operand.is_constant for operand in others)
