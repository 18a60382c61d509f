"""The range guard for a weight, which knows what the model does with it."""

import numpy as np

from graphhalf.core.weight import Weight
from graphhalf.precision.codecs import Codec, HalfCodec
from graphhalf.precision.guard import Hazard, is_whole


def hazard_of(weight: Weight, codec: Codec) -> Hazard | None:
    if hazard := codec.find_hazard(weight.chunks, weight.extremes):
        return hazard
    if isinstance(codec, HalfCodec):
        for use, offset in weight.demands():
            if offset is None and not codec.holds(weight.chunks):
                return Hazard("inexact", f"it {use}, and {codec.name} would change it")
            if offset is not None and not codec.keeps_each(weight.chunks, offset):
                return Hazard("underflow", f"it {use}, and its small values underflow {codec.name}")
    elif codec.has_levels and not weight.rounding().fixed_grid:
        uses = [demand.use for demand in weight.demands()]
        uses += ["holds whole numbers"] * is_whole(weight.chunks)
        if uses and not _is_exact(weight, codec):
            return Hazard("inexact", f"it {uses[0]}, so a few levels are not enough")
    return None


def _is_exact(weight: Weight, codec: Codec) -> bool:
    values = weight.values()
    return np.array_equal(values, codec.decode(codec.encode(values, weight.rounding())))
