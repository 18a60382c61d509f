"""The plan: how each weight is stored, and why. Everything else makes one or carries one out."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from graphhalf.core.weight import Storage, Weight
from graphhalf.precision.floats import Array, Floats, rounded
from graphhalf.precision.grid import Grid
from graphhalf.precision.rounding import round_cancelling

Reason = Literal[
    "selected",
    "widened",
    "budget",
    "small",
    "not_kernel",
    "not_selected",
    "keep",
    "would_grow",
    "overflow",
    "underflow",
    "non_finite",
    "unsupported",
]


@dataclass(frozen=True, eq=False)
class Choice:
    weight: Weight
    storage: Storage
    reason: Reason
    detail: str
    """The reason in words."""
    offsets: Array | None = None
    """8-bit levels fitted to samples, as their distance from the nearest level."""

    @property
    def bytes_saved(self) -> int:
        return self.weight.stored_bytes - self.weight.bytes_as(self.storage)

    def levels(self, values: Floats, grid: Grid) -> Array:
        positions = grid.positions(values)
        if self.offsets is not None or grid.is_trained:
            levels = np.rint(positions) + (0 if self.offsets is None else self.offsets)
            return np.asarray(np.clip(levels, grid.lowest, grid.highest))
        blocks = round_cancelling(grid.layout.by_channel(positions), grid.lowest, grid.highest)
        return grid.layout.as_stored(blocks)

    def decoded(self) -> Floats:
        """The values that the model computes with, once it is stored this way."""
        values = self.weight.values()
        if self.storage == "float32":
            return values
        if self.storage == "uint8":
            grid = self.weight.grid(values)
            return grid.decode(self.levels(values, grid))
        return rounded(values, self.storage)


Plan = tuple[Choice, ...]
