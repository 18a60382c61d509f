"""The ways in which a search may store each weight, from the smallest up to float32."""

import zlib
from collections.abc import Container, Sequence
from dataclasses import replace

import numpy as np

from graphhalf.core.plan import Choice
from graphhalf.core.weight import Weight
from graphhalf.planning.selection import Selection, make_plan, suits_8_bits, try_storage
from graphhalf.precision.codecs import FLOAT16, FLOAT32, LEVEL_CODECS, UINT8, Rounding
from graphhalf.precision.floats import Array
from graphhalf.precision.grid import coarse_grids

Ladder = Sequence[Choice]

_VALUES_SAMPLED = 2**16


def ladders_of(
    weights: Sequence[Weight], selection: Selection, min_bits: int = 8, zipped: bool = False
) -> list[Ladder]:
    """Returns a ladder for each weight. Calibration adds the rungs that depend on samples."""
    ladders: list[Ladder] = []
    for half in make_plan(weights, selection, FLOAT16):
        weight, ladder = half.weight, [half]
        if half.codec is FLOAT16:
            ladder.append(Choice(weight, FLOAT32, "budget", "too sensitive for float16"))
        if half.reason not in ("keep", "not_selected") and suits_8_bits(weight):
            for codec in (each for each in LEVEL_CODECS if each.bits >= min_bits):
                narrow = try_storage(weight, codec)
                if narrow.bytes_saved > ladder[0].bytes_saved:
                    ladder[0] = _because(ladder[0], f"too sensitive for {codec.bits} bits")
                    ladder.insert(0, narrow)
        ladder[0] = _because(ladder[0], "fits the budget")
        ladders.append([*_coarser(ladder[0]), *ladder] if zipped else ladder)
    return ladders


def only_if_needed(ladders: Sequence[Ladder], needed: Container[str]) -> list[Ladder]:
    """Fixes the storage of each weight that is not `needed`. It may serve an unmeasured output."""

    def unmeasured(ladder: Ladder) -> Choice:
        if ladder[0].weight.role == "unused":
            return _because(ladder[0], "nothing reads it")
        safe = next(choice for choice in ladder if not choice.codec.has_levels)
        return _because(safe, "not measured, because --outputs do not depend on it")

    return [each if each[0].weight.name in needed else [unmeasured(each)] for each in ladders]


def is_usual_uint8(choice: Choice) -> bool:
    """Returns whether a choice has 8 bits, on the grid that `--dtype uint8` gives."""
    return choice.codec is UINT8 and choice.grid is None


def zipped_bytes(choice: Choice) -> int:
    """Estimates what a weight takes after zlib, from a part of it."""
    if choice.size:
        return choice.size
    weight, codec = choice.weight, choice.codec
    values = weight.values()
    if codec.has_levels:
        part = _part_of(UINT8.grid(values, choice.rounding()).nearest_levels(values)).astype("i1")
    else:
        part = codec.encode(_part_of(values), Rounding(weight.layout)).codes
    size = weight.value_bytes(codec)
    share = len(zlib.compress(part.tobytes())) / part.nbytes
    return int(size * share + (weight.bytes_as(codec) - size) / 2)


def _part_of(values: Array) -> Array:
    runs = np.array_split(values.ravel(), max(1, 4 * values.size // _VALUES_SAMPLED))
    return np.concatenate(runs[:: max(1, len(runs) // 4)])


def _coarser(choice: Choice) -> list[Choice]:
    if choice.codec is not UINT8 or (rounding := choice.rounding()).fixed_grid:
        return []
    grids = coarse_grids(choice.weight.values(), rounding.layout, rounding.per_channel)
    return [replace(choice, grid=grid, detail="uses fewer levels, to zip well") for grid in grids]


def _because(choice: Choice, detail: str) -> Choice:
    return choice if choice.codec is FLOAT32 else replace(choice, reason="budget", detail=detail)
