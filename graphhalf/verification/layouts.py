"""Bringing the outputs of one runtime into the layout of another."""

from collections.abc import Sequence

import numpy as np

from graphhalf.core.file_kinds import FileKind
from graphhalf.metrics.metric import Outputs
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error
from graphhalf.support.lazy import mapped


def from_opencv(wanted: Outputs, got: Outputs, kind: FileKind) -> Outputs:
    """Returns what OpenCV gave for a file of that kind, in the layout of `wanted`."""
    return {
        name: in_layout_of(wanted[name], got[name], kind.opencv_moves_channels) for name in wanted
    }


def in_layout_of(
    reference: Sequence[Array], candidate: Sequence[Array], may_move_channels: bool = True
) -> Sequence[Array]:
    """Undoes what OpenCV does: it may add or drop axes of size one, and put channels first."""
    if not may_move_channels:
        return mapped(_reshaped, reference, candidate)
    options = (mapped(arranged, reference, candidate) for arranged in (_reshaped, _moved))
    return min(options, key=lambda option: relative_error(reference, option))


def _reshaped(wanted: Array, got: Array) -> Array:
    is_alike = got.squeeze().shape == wanted.squeeze().shape or got.size == wanted.size == 0
    return got.reshape(wanted.shape) if is_alike else got


def _moved(wanted: Array, got: Array) -> Array:
    return _reshaped(wanted, np.moveaxis(got, 1, -1) if got.ndim > 3 else got)
