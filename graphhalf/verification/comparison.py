"""How far one model's outputs are from another's. Arrays in, figures out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import is_numeric, relative_error
from graphhalf.results import OutputCheck, SampleChange
from graphhalf.support.lazy import mapped, spooled
from graphhalf.support.text import shape_text
from graphhalf.verification.classes import Picker, accuracy
from graphhalf.verification.samples import Sample

_MOST_ROWS_MATCHED = 5000
_SAME_WITHIN = 1e-6
_MOST_NAMED = 5


class Limits(NamedTuple):
    tolerance: float
    min_agreement: float | None = None


def check_output(
    name: str,
    reference: Sequence[Array],
    candidate: Sequence[Array],
    limits: Limits,
    picker: Picker | None,
    samples: Sequence[Sample],
) -> OutputCheck:
    if problem := _unfit(reference, candidate):
        return OutputCheck(name, False, None, None, None, problem)
    error, largest, same, picked = relative_error(reference, candidate), 0.0, 0, 0
    changes, judged = [], list[tuple[int, int, int]]()
    for sample, wanted, got in zip(samples, reference, candidate, strict=True):
        if not wanted.size or not is_numeric(wanted):
            continue
        largest = max(largest, float(np.abs(got.astype(np.float64) - wanted).max()))
        change = SampleChange(sample.name, relative_error([wanted], [got]))
        if picker:
            before, after = picker.pick(wanted), picker.pick(got)
            same, picked = same + int(np.sum(before == after)), picked + before.size
            if picker.classes:
                judged += zip(sample.labels, before, after, strict=False)
                change = replace(change, class_before=int(before[0]), class_after=int(after[0]))
        changes.append(change)

    agreement, classes = same / picked if picked else None, picker.classes if picker else None
    if error > limits.tolerance:
        problem = f"the error is above {100 * limits.tolerance:g}%"
    elif agreement is not None and agreement < (limits.min_agreement or 0):
        problem = f"the agreement is below {100 * (limits.min_agreement or 0):g}%"
    has_labels = judged and max(judged)[0] < (classes or 0)
    changes.sort(key=lambda change: (change.class_before == change.class_after, -change.error))
    return OutputCheck(
        name=name,
        passed=problem is None,
        relative_error=error,
        max_abs_error=largest,
        top1_agreement=agreement if classes else None,
        problem=problem,
        agreement=agreement,
        accuracy=accuracy(*zip(*judged, strict=True)) if has_labels else None,
        most_changed=tuple(change for change in changes[:_MOST_NAMED] if change.error),
    )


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

    def reshaped(wanted: Array, got: Array) -> Array:
        return got.reshape(wanted.shape) if got.squeeze().shape == wanted.squeeze().shape else got

    def moved(wanted: Array, got: Array) -> Array:
        return reshaped(wanted, np.moveaxis(got, 1, -1) if got.ndim > 3 else got)

    options = (mapped(arranged, reference, candidate) for arranged in (reshaped, moved))
    return min(options, key=lambda option: relative_error(reference, option))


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


def _unfit(reference: Sequence[Array], candidate: Sequence[Array]) -> str | None:
    for wanted, got in zip(reference, candidate, strict=True):
        if wanted.shape != got.shape:
            return f"its shape changed from {shape_text(wanted.shape)} to {shape_text(got.shape)}"
        if is_numeric(got) and not np.isfinite(got.astype(np.float64)).all():
            return "it holds NaN or infinity"
    return None
