"""The types that a weight can be stored in. A new one also needs its node form in each format."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from graphhalf.precision import floats, guard
from graphhalf.precision.floats import Array, Bits, Floats
from graphhalf.precision.grid import Grid, cubic_grid, per_channel_grid, per_tensor_grid
from graphhalf.precision.guard import Chunks, Hazard, ValueRange
from graphhalf.precision.layout import KernelLayout
from graphhalf.precision.metrics import relative_error
from graphhalf.precision.rounding import round_cancelling
from graphhalf.precision.vector_fitting import encode_without_data
from graphhalf.precision.vectors import VectorCodes

# Plain rounding costs at most 0.05% in float16 and 0.4% in bfloat16; more than this is underflow.
MOST_LOSS = 0.01
_VALUES_SAMPLED = 2**16
_LARGEST_COUNT = 2**24  # beyond it, every float32 is a whole number


class Rounding(NamedTuple):
    """What a codec of levels needs besides the values."""

    layout: KernelLayout
    per_channel: bool = False
    fixed_grid: Grid | None = None
    """Chosen elsewhere, as by training. Without offsets, only the nearest level is right."""
    offsets: Array | None = None
    """Levels that were fitted to samples, as their distance from the nearest level."""
    vectors: VectorCodes | None = None
    """Codes of the vector coding that were fitted to samples."""


class Encoded(NamedTuple):
    """A weight's codes, with what is needed to decode them."""

    codes: Array
    grid: Grid | None = None
    vectors: VectorCodes | None = None


@dataclass(frozen=True, eq=False)
class Codec(ABC):
    """Turns a weight's values into codes, and back."""

    name: str
    """The name that `--dtype`, the JSON and plan files use."""
    bits: int
    has_levels: ClassVar[bool] = False
    """True if it has 8 bits or fewer. Such a codec suits only kernels."""

    def size(self, count: int) -> int:
        return math.ceil(count * self.bits / 8)

    @abstractmethod
    def encode(self, values: Floats, rounding: Rounding) -> Encoded: ...

    @abstractmethod
    def decode(self, encoded: Encoded) -> Floats: ...

    @abstractmethod
    def find_hazard(self, chunks: Chunks, extremes: ValueRange) -> Hazard | None:
        """The range guard: why the tensor must not be stored this way, if there is a reason."""

    def hazard_of(self, values: Floats) -> Hazard | None:
        """Returns why this storage would spoil the values, if it would."""
        chunks = guard.in_chunks(values)
        return self.find_hazard(chunks, guard.value_range(chunks))


class _Float32(Codec):
    def encode(self, values: Floats, rounding: Rounding) -> Encoded:
        return Encoded(values)

    def decode(self, encoded: Encoded) -> Floats:
        return encoded.codes

    def find_hazard(self, chunks: Chunks, extremes: ValueRange) -> Hazard | None:
        return None


@dataclass(frozen=True, eq=False)
class HalfCodec(Codec):
    """A 16-bit float. Overflow gives infinity, so ask the range guard first."""

    narrow: Callable[[Floats], Bits]
    widen: Callable[[Bits], Floats]
    overflows_from: float
    smallest: float
    counts_up_to: int

    def encode(self, values: Floats, rounding: Rounding | None = None) -> Encoded:
        bits, filled = np.empty(values.size, "<u2"), 0
        for chunk in guard.in_chunks(values)():  # so that the temporary arrays stay small
            bits[filled : filled + chunk.size] = self.narrow(np.ascontiguousarray(chunk))
            filled += chunk.size
        return Encoded(bits.reshape(values.shape))

    def decode(self, encoded: Encoded) -> Floats:
        return self.widen(encoded.codes)

    def rounded(self, values: Floats) -> Floats:
        """Returns the values as they are after storing and loading."""
        return self.decode(self.encode(values))

    def holds(self, chunks: Chunks) -> bool:
        """Returns whether every value is stored exactly."""
        return all(np.array_equal(chunk, self.rounded(chunk)) for chunk in chunks())

    def keeps_each(self, chunks: Chunks, offset: float) -> bool:
        """Whether no value, with the offset added, moves by more than plain rounding can."""
        return all(
            np.all(np.abs(self.rounded(chunk) - chunk) <= MOST_LOSS * np.abs(chunk + offset))
            for chunk in chunks()
        )

    def find_hazard(self, chunks: Chunks, extremes: ValueRange) -> Hazard | None:
        """Underflow is judged on the whole tensor: tiny values in a kernel do no harm as zeros."""
        if not extremes.is_finite:
            return guard.NON_FINITE
        if (peak := extremes.peak) >= self.overflows_from:
            return Hazard("overflow", f"its largest value, {peak:.6g}, overflows {self.name}")
        if (
            self.counts_up_to < peak <= _LARGEST_COUNT
            and guard.is_whole(chunks)
            and not self.holds(chunks)
        ):
            return Hazard("inexact", f"holds whole numbers that {self.name} would change")
        # The norm is at least the peak, which clears most tensors without reading them again.
        if self.smallest * math.sqrt(extremes.count) < MOST_LOSS * peak:
            return None
        if (loss := relative_error(chunks(), map(self.rounded, chunks()))) <= MOST_LOSS:
            return None
        detail = f"would lose {loss:.0%} of its magnitude to {self.name} underflow"
        return Hazard("underflow", detail)


class LevelCodec(Codec):
    """Whole numbers that count the steps of a grid."""

    has_levels = True

    def grid(self, values: Floats, rounding: Rounding) -> Grid:
        """Returns the levels that the values are rounded to."""
        make = per_channel_grid if rounding.per_channel else per_tensor_grid
        return rounding.fixed_grid or make(values, rounding.layout)

    def stored_grid(
        self, layout: KernelLayout, step: float, scales: Floats | None, input_scales: Array | None
    ) -> Grid:
        """Rebuilds the grid that a plan file records. Raises ValueError if it cannot be one."""
        if input_scales is not None:
            raise ValueError(f"{self.name} has no scales for a kernel's inputs")
        half = 2 ** (self.bits - 1)
        return Grid(layout, np.float32(step), -half, half - 1, scales)

    def rounding_noise(self, values: Floats, rounding: Rounding) -> float:
        """Estimates the mean square of the rounding error, without encoding every value."""
        return float((np.square(self.grid(values, rounding).steps, dtype=float) / 12).mean())

    def encode(self, values: Floats, rounding: Rounding) -> Encoded:
        grid = self.grid(values, rounding)
        if rounding.offsets is not None:
            levels = grid.nearest_levels(values).astype(np.int16) + rounding.offsets
            return Encoded(np.clip(levels, grid.lowest, grid.highest), grid)
        if rounding.fixed_grid:
            return Encoded(grid.nearest_levels(values), grid)
        positions = grid.layout.by_channel(grid.positions(values))
        levels = round_cancelling(positions, grid.lowest, grid.highest)
        return Encoded(grid.layout.as_stored(levels), grid)

    def decode(self, encoded: Encoded) -> Floats:
        assert encoded.grid
        return encoded.grid.decode(encoded.codes)

    def find_hazard(self, chunks: Chunks, extremes: ValueRange) -> Hazard | None:
        return None if extremes.is_finite else guard.NON_FINITE


class PackedCodec(LevelCodec):
    """Fewer than 8 bits, as planes of 4, 2 and 1 bits that each fill whole bytes."""

    def grid(self, values: Floats, rounding: Rounding) -> Grid:
        """Returns levels on a cubic curve, unless the kernel has a grid of its own."""
        return rounding.fixed_grid or cubic_grid(values, rounding.layout, self.bits)

    def stored_grid(
        self, layout: KernelLayout, step: float, scales: Floats | None, input_scales: Array | None
    ) -> Grid:
        even = super().stored_grid(layout, step, scales, None)
        return replace(even, is_cubic=True, input_scales=input_scales)

    def rounding_noise(self, values: Floats, rounding: Rounding) -> float:
        rows = rounding.layout.by_channel(values).reshape(rounding.layout.channels, -1)
        rows = rows[:: max(1, min(values.size // _VALUES_SAMPLED, len(rows) // 16))]
        grid = self.grid(rows, Rounding(KernelLayout(rows.shape, (0,))))
        return float(np.square(grid.decode(grid.nearest_levels(rows)) - rows, dtype=float).mean())

    @property
    def planes(self) -> tuple[int, ...]:
        """Their widths, from the highest bits down."""
        return tuple(width for width in (4, 2, 1) if self.bits & width)

    def size(self, count: int) -> int:
        return sum(math.ceil(count * width / 8) for width in self.planes)

    def packed(self, levels: Array, plane: int) -> Array:
        """The plane is cut into equal runs, of which the first takes each byte's lowest bits."""
        width, below = self.planes[plane], sum(self.planes[plane + 1 :])
        digits = (levels.ravel() + 2 ** (self.bits - 1)).astype(np.uint8) >> below & 2**width - 1
        runs = np.pad(digits, (0, -digits.size % (8 // width))).reshape(8 // width, -1)
        shifts = np.arange(0, 8, width, dtype=np.uint8)[:, None]
        return np.asarray(np.bitwise_or.reduce(runs << shifts)).view(np.int8)


class VectorCodec(Codec):
    """Indices into codebooks, with a width for each column. `bits` is their mean, rounded."""

    has_levels = True

    def encode(self, values: Floats, rounding: Rounding) -> Encoded:
        vectors = rounding.vectors or encode_without_data(values, rounding.layout, self.bits)
        return Encoded(vectors.codes, vectors=vectors)

    def decode(self, encoded: Encoded) -> Floats:
        assert encoded.vectors
        return encoded.vectors.decode()

    def find_hazard(self, chunks: Chunks, extremes: ValueRange) -> Hazard | None:
        return None if extremes.is_finite else guard.NON_FINITE


FLOAT32 = _Float32("float32", 32)
FLOAT16 = HalfCodec("float16", 16, floats.to_float16, floats.from_float16, 65520.0, 2.0**-24, 2048)
BFLOAT16 = HalfCodec(
    "bfloat16", 16, floats.to_bfloat16, floats.from_bfloat16, 2.0**128 - 2.0**119, 2.0**-133, 256
)
UINT8 = LevelCodec("uint8", 8)

PACKED = {bits: PackedCodec(f"int{bits}", bits) for bits in range(2, 8)}
LEVEL_CODECS = (UINT8, *reversed(PACKED.values()))
"""The codecs that a search may give any kernel, from the most bits to the fewest."""
VECTOR = {bits: VectorCodec(f"vq{bits}", bits) for bits in range(1, 8)}

PLAIN_CODECS: dict[str, Codec] = {each.name: each for each in (FLOAT32, FLOAT16, BFLOAT16, UINT8)}
"""Those that are safe without samples."""
CODECS = PLAIN_CODECS | {codec.name: codec for codec in (*PACKED.values(), *VECTOR.values())}
HALVES = {name: codec for name, codec in CODECS.items() if isinstance(codec, HalfCodec)}


def vector_codec(bits: float) -> VectorCodec:
    """Returns the vector codec that names a kernel with so many bits a value, on average."""
    return VECTOR[min(max(round(bits), min(VECTOR)), max(VECTOR))]
