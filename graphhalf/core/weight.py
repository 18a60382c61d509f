"""A weight as the planner sees it, whichever kind of file holds it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from graphhalf.precision.floats import Floats
from graphhalf.precision.grid import Grid, per_channel_grid, per_tensor_grid
from graphhalf.precision.guard import Chunks, ValueRange, value_range
from graphhalf.precision.layout import KernelLayout

Storage = Literal["float32", "float16", "bfloat16", "uint8"]
Role = Literal["kernel", "computed_kernel", "unused", "other"]

BYTES_PER_VALUE: dict[Storage, int] = {"float32": 4, "float16": 2, "bfloat16": 2, "uint8": 1}


class Tap(NamedTuple):
    """A tensor that a kernel is applied to, where a runtime can be asked for it."""

    tensor: str
    channels_first: bool


@dataclass(frozen=True, eq=False)
class Weight:
    """A float32 tensor stored in a model."""

    name: str
    layout: KernelLayout
    stored_bytes: int
    chunks: Chunks
    role: Role
    ops: tuple[str, ...]
    """The TensorFlow ops that its values reach unchanged."""
    overhead: Mapping[Storage, int]
    """At most so many bytes go to the nodes that each narrow storage needs."""
    per_channel: bool = False
    """Whether 8 bits come with a scale for each channel."""
    trained_grid: Grid | None = None
    taps: tuple[Tap, ...] = ()
    aliases: tuple[str, ...] = ()
    """Other names that `--keep` may use."""
    barred: Mapping[Storage, str] = field(default_factory=dict)
    """Storage that would break the model, and why."""

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def is_compact(self) -> bool:
        """A few values stand for the whole tensor, and only those are ever read."""
        return self.stored_bytes < self.count

    @cached_property
    def extremes(self) -> ValueRange:
        return value_range(self.chunks)

    def bytes_as(self, storage: Storage) -> int:
        if storage == "float32":
            return self.stored_bytes
        return self.count * BYTES_PER_VALUE[storage] + self.overhead[storage]

    def values(self) -> Floats:
        values, filled = np.empty(self.count, np.float32), 0
        for chunk in self.chunks():
            values[filled : filled + chunk.size] = chunk
            filled += chunk.size
        assert filled == self.count, "a compact tensor is never spelled out"
        return values.reshape(self.shape)

    def grid(self, values: Floats) -> Grid:
        if self.trained_grid:
            return self.trained_grid
        return (per_channel_grid if self.per_channel else per_tensor_grid)(values, self.layout)


def is_vector(shape: tuple[int, ...]) -> bool:
    return sum(size > 1 for size in shape) <= 1
