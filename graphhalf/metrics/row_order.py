"""Lists of detections, whose rows come in an unstable order."""

from collections.abc import Sequence

import numpy as np

from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import is_numeric, relative_error
from graphhalf.support.lazy import spooled

_MOST_ROWS_MATCHED = 5000


def in_row_order_of(reference: Sequence[Array], candidate: Sequence[Array]) -> Sequence[Array]:
    """Pairs each detection with the nearest one left, since close scores swap places."""
    return spooled(map(_match_rows, reference, candidate))


def _match_rows(wanted: Array, got: Array) -> Array:
    if wanted.shape != got.shape or not wanted.size or not is_numeric(wanted):
        return got
    width = wanted.shape[-1] if wanted.squeeze().ndim > 1 else 1
    rows, left = (values.reshape(-1, width).astype(np.float64) for values in (wanted, got))
    if len(rows) > _MOST_ROWS_MATCHED or not np.isfinite(rows + left).all():
        return got
    is_taken, order = np.zeros(len(rows), bool), []
    for row in rows:
        order.append(int(np.where(is_taken, np.inf, np.square(left - row).sum(1)).argmin()))
        is_taken[order[-1]] = True
    matched = got.reshape(-1, width)[order].reshape(got.shape)
    return min(got, matched, key=lambda option: relative_error([wanted], [option]))
