"""How far one model's outputs are from another's. Arrays in, figures out."""

from collections.abc import Sequence

import numpy as np

from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import is_numeric, relative_error
from graphhalf.results import OutputCheck
from graphhalf.support.text import shape_text

_MOST_ROWS_MATCHED = 5000
_SAME_WITHIN = 1e-6


def check_output(
    name: str,
    reference: Sequence[Array],
    candidate: Sequence[Array],
    tolerance: float,
    is_class_scores: bool,
) -> OutputCheck:
    if problem := _unfit(reference, candidate):
        return OutputCheck(name, False, None, None, None, problem)
    error = relative_error(reference, candidate)
    pairs = [(a, b) for a, b in zip(reference, candidate, strict=True) if a.size and is_numeric(a)]
    largest = max((float(np.abs(b.astype(np.float64) - a).max()) for a, b in pairs), default=0.0)
    agreement = None
    if is_class_scores and pairs and all(_is_one_row_each(a) for a, _ in pairs):
        same = [
            a.reshape(len(a), -1).argmax(1) == b.reshape(len(b), -1).argmax(1) for a, b in pairs
        ]
        agreement = float(np.concatenate(same).mean())
    problem = None if error <= tolerance else f"the error is above {tolerance:g}"
    return OutputCheck(name, problem is None, error, largest, agreement, problem)


def weakness(name: str, reference: Sequence[Array], inputs_differ: bool) -> str | None:
    """Why agreeing on this output would prove little."""
    first = reference[0]
    if not any(values.size for values in reference):
        return f"The original's {name} is empty on every sample, so it proves nothing."
    if inputs_differ and relative_error([first] * len(reference), reference) <= _SAME_WITHIN:
        return f"The original's {name} does not depend on the input, so it proves little."
    return None


def in_layout_of(reference: Sequence[Array], candidate: Sequence[Array]) -> Sequence[Array]:
    """OpenCV gives images channels first, and may add or drop axes of size one."""

    def reshaped(values: Sequence[Array]) -> list[Array]:
        return [
            got.reshape(wanted.shape) if got.squeeze().shape == wanted.squeeze().shape else got
            for wanted, got in zip(reference, values, strict=True)
        ]

    moved = [np.moveaxis(got, 1, -1) if got.ndim > 3 else got for got in candidate]
    options = reshaped(candidate), reshaped(moved)
    return min(options, key=lambda option: relative_error(reference, option))


def in_row_order_of(reference: Sequence[Array], candidate: Sequence[Array]) -> Sequence[Array]:
    """Pairs each detection with the nearest one left, since close scores swap places."""
    return [_match_rows(wanted, got) for wanted, got in zip(reference, candidate, strict=True)]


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


def _unfit(reference: Sequence[Array], candidate: Sequence[Array]) -> str | None:
    for wanted, got in zip(reference, candidate, strict=True):
        if wanted.shape != got.shape:
            return f"its shape changed from {shape_text(wanted.shape)} to {shape_text(got.shape)}"
        if is_numeric(got) and not np.isfinite(got.astype(np.float64)).all():
            return "it holds NaN or infinity"
    return None


def _is_one_row_each(scores: Array) -> bool:
    return scores.ndim > 1 and sum(size > 1 for size in scores.shape[1:]) == 1
