"""How far some arrays are from others."""

import math
from collections.abc import Iterable

import numpy as np

from graphhalf.precision.floats import Array


def relative_error(reference: Iterable[Array], candidate: Iterable[Array]) -> float:
    """Relative L2 over all samples. Infinite for a changed shape or a value that is not finite."""
    lost = whole = 0.0
    for wanted, got in zip(reference, candidate, strict=True):
        if wanted.shape != got.shape:
            return math.inf
        if not is_numeric(wanted):
            lost, whole = lost + float(np.sum(wanted != got)), whole + wanted.size
            continue
        with np.errstate(all="ignore"):
            exact = wanted.astype(np.float64).ravel()
            difference = got.astype(np.float64).ravel() - exact
            lost += float(np.einsum("i,i", difference, difference))
            whole += float(np.einsum("i,i", exact, exact))
    if not math.isfinite(lost + whole) or (lost and not whole):
        return math.inf
    return math.sqrt(lost / whole) if lost else 0.0


def is_numeric(values: Array) -> bool:
    return values.dtype.kind not in "OSU"
