"""A weight as the planner sees it, whichever kind of file holds it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from graphhalf.core.dataflow import Dataflow, Operation
from graphhalf.precision.codecs import FLOAT32, Codec, Rounding
from graphhalf.precision.floats import Floats
from graphhalf.precision.guard import PrecisionRequirement, ValueRange, value_range
from graphhalf.precision.layout import KernelLayout

Role = Literal["kernel", "computed_kernel", "unused", "other"]


class LayerInput(NamedTuple):
    """A tensor that a kernel is applied to, where a runtime can be asked for it."""

    tensor: str
    channels_first: bool


@dataclass(frozen=True, eq=False, kw_only=True, slots=True)
class Weight(ABC):
    """What only levels need is behind methods, so that the main job never works it out."""

    name: str
    layout: KernelLayout
    stored_bytes: int
    stored_as: Codec = FLOAT32
    role: Role = "other"
    ops: tuple[str, ...] = ()
    """The ops that its values reach unchanged."""
    aliases: tuple[str, ...] = ()
    """Other names that `--keep` may use."""
    barred: Mapping[Codec, str] = field(default_factory=dict)
    """Storage that would break the model, and why."""
    is_input_default: bool = False
    """True if it is the default of an optional input, which the file has to hold in float32."""
    _extremes: ValueRange | None = None

    @abstractmethod
    def chunks(self) -> Iterable[Floats]:
        """Its values as float32, in flat pieces. A piece lasts until the next."""

    def overhead(self, codec: Codec) -> int:
        """At most so many bytes go to the nodes that decode it."""
        return 0

    def rounding(self) -> Rounding:
        return Rounding(self.layout)

    def requirements(self) -> Iterable[PrecisionRequirement]:
        """Yields what the ops that read the weight need of its precision."""
        return ()

    def dataflow(self) -> Dataflow:
        """The dataflow of the model that holds it. Only a float32 weight has one."""
        raise NotImplementedError

    def operation(self) -> Operation:
        """The operation in that dataflow which gives its values."""
        raise NotImplementedError

    @property
    def is_table(self) -> bool:
        """True if rows are looked up in it."""
        return False

    def layer_inputs(self) -> tuple[LayerInput, ...]:
        return ()

    def scale_takers(self) -> tuple[str, ...]:
        """The weights that its scales are folded into when it is stored as levels."""
        return ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def count(self) -> int:
        """The number of values."""
        return math.prod(self.shape)

    @property
    def is_compact(self) -> bool:
        """A few values stand for the whole tensor, and only those are ever read."""
        return self.stored_as is FLOAT32 and self.stored_bytes < self.count

    @property
    def extremes(self) -> ValueRange:
        """Remembered in a slot: a `cached_property` would give each weight a dict."""
        if (extremes := self._extremes) is None:
            object.__setattr__(self, "_extremes", extremes := value_range(self.chunks, self.shape))
        return extremes

    def value_bytes(self, codec: Codec) -> int:
        return self.stored_bytes if codec is self.stored_as else codec.size(self.count)

    def bytes_as(self, codec: Codec) -> int:
        """Returns its size in that storage, with the nodes that decode it."""
        return self.value_bytes(codec) + (0 if codec is self.stored_as else self.overhead(codec))

    def values(self) -> Floats:
        values, filled = np.empty(self.count, np.float32), 0
        for chunk in self.chunks():
            values[filled : filled + chunk.size] = chunk
            filled += chunk.size
        assert filled == self.count, "a compact tensor is never expanded"
        return values.reshape(self.shape)
