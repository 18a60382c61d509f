"""How a kernel is stored as int8: levels under its own key, and float32 scales beside it.

A value is its level times its scale, with the scales shaped to broadcast against the kernel. Stored
checkpoints depend on this, so any change needs a new version in the key of the scales.
"""

import re
from collections.abc import Sequence

import numpy as np

from graphhalf.precision.floats import Floats
from graphhalf.precision.grid import Grid
from graphhalf.precision.layout import KernelLayout

FORMAT_VERSION = 1
HIGHEST_LEVEL = 127

_SCALES = "/graphhalf_int8_scales_v"
_SCALES_KEY = re.compile(rf"(.+){_SCALES}(\d{{1,9}})", re.DOTALL)
# These may have several axes, but they shift or scale whole channels, so errors do not average out.
_NOT_A_KERNEL = re.compile(
    r"(^|[/_])(bias(es)?|gamma|beta|alpha|mean|variance|states/\d+|quant_m(in|ax))(_\d+)?"
    r"(/ExponentialMovingAverage)?$"
)


def scales_key(name: str) -> str:
    """Returns the key under which a kernel's scales are stored."""
    return f"{name}{_SCALES}{FORMAT_VERSION}"


def parse_scales_key(key: str) -> tuple[str, int] | None:
    """Returns the kernel's key and the format version, if `key` is that of some scales."""
    match = _SCALES_KEY.fullmatch(key)
    return (match[1], int(match[2])) if match else None


def kernel_layout(shape: tuple[int, ...], names: Sequence[str]) -> KernelLayout | None:
    """Returns where a kernel's output channels are, or None for a weight that is not a kernel.

    A checkpoint does not say which op reads a weight, so its names have to tell. A wrong guess at
    the axis costs some precision, but cannot make the decoding wrong.
    """
    rank, text = len(shape), " ".join(names).lower()
    if rank < 2 or 0 in shape or any(map(_NOT_A_KERNEL.search, names)):
        return None
    layout = KernelLayout(shape, (rank - 1,))
    if rank > 2 and "depthwise" in text and "pointwise" not in text:
        special = KernelLayout(shape, (rank - 2, rank - 1))
    elif rank > 2 and ("transpose" in text or "deconv" in text):
        special = KernelLayout(shape, (rank - 2,))
    elif rank == 2 and any("embedding" in name.rpartition("/")[2] for name in names):
        special = KernelLayout(shape, (0,))
    else:
        special = layout
    return next((choice for choice in (special, layout) if choice.inputs > 1), None)


def scales_for(peaks: Floats) -> Floats:
    """Returns the scales that map the magnitudes `peaks` to the highest level."""
    return np.asarray(peaks / np.float32(HIGHEST_LEVEL), np.float32)


def grid_of(shape: tuple[int, ...], scales: Floats) -> Grid:
    """Returns the quantization grid of a kernel with that shape and those scales."""
    layout = KernelLayout(shape, tuple(axis for axis, n in enumerate(scales.shape) if n > 1))
    return Grid(layout, np.float32(1), -HIGHEST_LEVEL, HIGHEST_LEVEL, scales.reshape(-1))
