"""Bringing the outputs of one runtime into the layout of another."""

from collections.abc import Sequence

import numpy as np

from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error
from graphhalf.support.lazy import mapped


def in_layout_of(reference: Sequence[Array], candidate: Sequence[Array]) -> Sequence[Array]:
    """OpenCV gives images channels first, and may add or drop axes of size one."""

    def reshaped(wanted: Array, got: Array) -> Array:
        return got.reshape(wanted.shape) if got.squeeze().shape == wanted.squeeze().shape else got

    def moved(wanted: Array, got: Array) -> Array:
        return reshaped(wanted, np.moveaxis(got, 1, -1) if got.ndim > 3 else got)

    options = (mapped(arranged, reference, candidate) for arranged in (reshaped, moved))
    return min(options, key=lambda option: relative_error(reference, option))
