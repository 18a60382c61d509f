"""How far some arrays are from others."""

import math
from collections.abc import Iterable

import numpy as np

from graphhalf.precision.floats import Array


def relative_error(
    reference: Iterable[Array], candidate: Iterable[Array], noise: float = 0
) -> float:
    """Relative L2 over all samples. Infinite for a changed shape or a value that is not finite.

    For booleans and strings, it is the share of the values that differ. `noise` is an absolute
    error of each value that does not count.
    """
    lost = whole = 0.0
    is_counted = False
    for wanted, got in zip(reference, candidate, strict=True):
        if wanted.shape != got.shape:
            return math.inf
        if is_counted := wanted.dtype == bool or not is_numeric(wanted):
            lost += float(np.sum(_as_bytes(wanted) != _as_bytes(got)))
            whole += wanted.size
            continue
        with np.errstate(all="ignore"):
            exact = wanted.astype(np.float64).ravel()
            difference = got.astype(np.float64).ravel() - exact
            lost += max(float(np.einsum("i,i", difference, difference)) - exact.size * noise**2, 0)
            whole += float(np.einsum("i,i", exact, exact))
    if not math.isfinite(lost + whole) or (lost and not whole):
        return math.inf
    share = lost / whole if lost else 0.0
    return share if is_counted else math.sqrt(share)


def _as_bytes(values: Array) -> Array:
    """TensorFlow gives strings as bytes, and ONNX Runtime as text."""
    if is_numeric(values):
        return values
    return np.array([x.encode() if isinstance(x, str) else x for x in values.flat], object)


def is_numeric(values: Array) -> bool:
    """Returns False for strings and other objects."""
    return values.dtype.kind not in "OSU"
