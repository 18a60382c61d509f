"""The range guard: whether a weight survives a codec, given what the model does with it."""

import numpy as np

from graphhalf.core.weight import Weight
from graphhalf.planning.guard.amplifiers import amplified_rounding
from graphhalf.planning.guard.faint_slices import lost_slices
from graphhalf.planning.guard.tables import lost_spread
from graphhalf.precision.codecs import FLOAT32, Codec, HalfCodec
from graphhalf.precision.guard import Hazard, is_whole


def hazard_of(weight: Weight, codec: Codec) -> Hazard | None:
    """Returns why the weight must not be stored in that codec, or None if it can be."""
    return certain_hazard(weight, codec) or likely_hazard(weight, codec)


def certain_hazard(weight: Weight, codec: Codec) -> Hazard | None:
    """Returns a hazard that holds for every input, such as an overflow. No plan overrules it."""
    if hazard := codec.find_hazard(weight.chunks, weight.extremes):
        return hazard
    if isinstance(codec, HalfCodec):
        for use, offset in weight.requirements():
            if offset is None and not codec.holds(weight.chunks):
                return Hazard("inexact", f"it {use}, and {codec.name} would change it")
            if offset is not None and not codec.keeps_each(weight.chunks, offset):
                return Hazard("underflow", f"it {use}, and its small values underflow {codec.name}")
    elif codec.has_levels and not weight.rounding().fixed_grid:
        uses = [requirement.use for requirement in weight.requirements()]
        if is_whole(weight.chunks):
            uses.append("holds whole numbers")
        if uses and not _is_exact(weight, codec):
            return Hazard("inexact", f"it {uses[0]}, so a few levels are not enough")
    return None


def likely_hazard(weight: Weight, codec: Codec) -> Hazard | None:
    """Returns a hazard that follows from the ops around the weight, and depends on the inputs."""
    if codec is FLOAT32 or weight.is_compact or (codec.has_levels and weight.rounding().fixed_grid):
        return None
    hazard = (
        lost_slices(weight, codec)
        or amplified_rounding(weight, codec)
        or lost_spread(weight, codec)
    )
    return hazard if hazard and not _is_exact(weight, codec) else None


def _is_exact(weight: Weight, codec: Codec) -> bool:
    if isinstance(codec, HalfCodec):
        return codec.holds(weight.chunks)
    values = weight.values()
    return np.array_equal(values, codec.decode(codec.encode(values, weight.rounding())))
