"""The plan: how each weight is stored, and why. Everything else makes one or carries one out."""

from collections.abc import Iterable
from dataclasses import dataclass

from graphhalf.core.weight import Weight
from graphhalf.precision.codecs import Codec, Encoded, Rounding
from graphhalf.precision.floats import Array, Floats
from graphhalf.precision.grid import Grid
from graphhalf.precision.vectors import VectorCodes
from graphhalf.results import Reason


@dataclass(frozen=True, eq=False, slots=True)
class Choice:
    """How one weight is stored, and why."""

    weight: Weight
    codec: Codec
    reason: Reason
    detail: str
    """The reason in words."""
    offsets: Array | None = None
    """Levels that were fitted to samples, as their distance from the nearest level."""
    grid: Grid | None = None
    """Set by a search, if it is not the one that 8 bits get without samples."""
    vectors: VectorCodes | None = None
    """Codes of the vector coding that were fitted to samples."""
    size: int | None = None
    """A search's estimate of the bytes with their nodes, where the codec does not decide those."""

    @property
    def is_change(self) -> bool:
        """True if the weight gets another storage than it has."""
        return self.codec is not self.weight.stored_as

    @property
    def bytes_saved(self) -> int:
        """By how much the file gets smaller. It is negative if the file grows."""
        return self.weight.stored_bytes - (self.size or self.weight.bytes_as(self.codec))

    @property
    def value_bytes(self) -> int:
        """The size of the codes alone."""
        return self.vectors.codes.size if self.vectors else self.weight.value_bytes(self.codec)

    def rounding(self) -> Rounding:
        """Returns how to round the weight, with anything that was fitted to samples."""
        own = self.weight.rounding()
        grid = self.grid or own.fixed_grid
        return own._replace(fixed_grid=grid, offsets=self.offsets, vectors=self.vectors)

    def encoded(self) -> Encoded:
        """Returns the codes to store."""
        return self.codec.encode(self.weight.values(), self.rounding())

    def decoded(self) -> Floats:
        """The values that the model computes with, once it is stored this way."""
        return self.codec.decode(self.encoded())


Plan = tuple[Choice, ...]


def bytes_saved(choices: Iterable[Choice]) -> int:
    """Returns by how much these choices together make the file smaller."""
    return sum(choice.bytes_saved for choice in choices)
