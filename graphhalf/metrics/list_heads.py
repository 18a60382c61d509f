"""Recognizing and decoding the outputs of a detector that selects its boxes itself."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphhalf.metrics.boxes import STILL_FOUND, Boxes, as_corners
from graphhalf.metrics.task import Clues, Values
from graphhalf.precision.floats import Array


class _Columns(NamedTuple):
    """Where the parts of a detection are in a row. The box takes four columns."""

    box: int
    score: int
    number: int | None
    image: int | None = None


_BY_WIDTH = {
    5: [_Columns(0, 4, None)],
    6: [_Columns(0, 4, 5), _Columns(2, 1, 0), _Columns(0, 5, 4)],
    7: [_Columns(3, 2, 1, 0), _Columns(1, 6, 5, 0), _Columns(1, 5, 6, 0)],
}
_MOSTLY = 0.9


@dataclass(frozen=True)
class ListHead:
    """A list of detections. Its rows come and go, and swap places, on tiny changes of a score."""

    description: str
    outputs: Sequence[str]
    decode: Callable[[Values], Boxes]

    def boxes(self, values: Values, lowest: float = STILL_FOUND) -> Boxes:
        """Returns the boxes with at least that score. Rows that only pad the list are left out."""
        boxes = self.decode(values)
        return boxes.taken((boxes.scores >= lowest) & (boxes.scores > 0))


def recognize(examples: Sequence[Values], clues: Clues) -> ListHead | None:
    """Returns the head, from the outputs for a few samples."""
    selected = [name for name in examples[0] if name in clues.hints.unordered]
    names = selected or (list(examples[0]) if clues.is_stated else [])
    # TensorFlow's detectors give their raw boxes too, which come last this way.
    names.sort(key=lambda name: examples[0][name].size)
    flat = {name: np.concatenate([x[name].ravel() for x in examples]) for name in names}
    counts = [x for x in selected if examples[0][x].ndim < 2 and re.search("(?i)num|count", x)]
    for name in (name for name in names if examples[0][name].ndim > 1):
        width = examples[0][name].shape[-1]
        if flat[name].dtype.kind != "f" or width not in (4, *_BY_WIDTH):
            continue
        rows = flat[name].reshape(-1, width)
        parts = [x for x in names if x not in (name, *counts) and flat[x].size == len(rows)]
        score = _part([x for x in parts if _are_scores(flat[x])], "score")
        number = _part([x for x in parts if x != score and _are_whole(flat[x])], "class|label")
        if width == 4 and score:
            joined = _joining([name, score, number])
            # TensorFlow has the rows before the columns.
            is_swapped = "detection_boxes" in name
            decode = _decoder(joined, _Columns(0, 4, 5 if number else None), rows, is_swapped)
            return ListHead(
                "its own list of boxes", [*filter(None, (name, score, number)), *counts], decode
            )
        for columns in (each for each in _BY_WIDTH.get(width, ()) if _fits(rows, each)):
            number = number if width == 5 else None
            columns = columns._replace(number=5) if number else columns
            decode = _decoder(_joining([name, number]), columns, rows[:, columns.box :], False)
            return ListHead(
                "its own list of boxes", [*filter(None, (name, number)), *counts], decode
            )
    return None


def _part(names: Sequence[str], pattern: str) -> str | None:
    return max(names, key=lambda name: bool(re.search(f"(?i){pattern}", name)), default=None)


def _fits(rows: Array, columns: _Columns) -> bool:
    numbers = (rows[:, column] for column in (columns.number, columns.image) if column is not None)
    return _are_scores(rows[:, columns.score]) and all(map(_are_whole, numbers))


def _are_scores(values: Array) -> bool:
    """A list may be padded with 0 or -1. Only 0 and 1 would be class numbers."""
    if values.dtype.kind != "f" or not ((values >= -1) & (values <= 1)).all():
        return False
    return not (_are_whole(values) and (values > 0).any())


def _are_whole(values: Array) -> bool:
    return values.dtype.kind in "iuf" and bool((values == values.round()).all())


def _joining(names: Sequence[str | None]) -> Callable[[Values], Array]:
    """Returns a function that makes one table of those outputs, for each image of the batch."""

    def join(values: Values) -> Array:
        first, *others = (values[name] for name in names if name)
        if not first.size:
            return np.empty((1, 0, max(_BY_WIDTH)))
        table = first.reshape(len(first) if first.ndim > 2 else 1, -1, first.shape[-1])
        return np.concatenate([table, *(x.reshape(*table.shape[:2], 1) for x in others)], axis=-1)

    return join


def _decoder(
    join: Callable[[Values], Array], columns: _Columns, examples: Array, is_swapped: bool
) -> Callable[[Values], Boxes]:
    """`examples` start with the coordinates, which show whether those are corners."""
    are_corners = not len(examples) or (examples[:, 2:4] >= examples[:, :2]).mean() >= _MOSTLY

    def decode(values: Values) -> Boxes:
        table = join(values)
        rows, images = table.reshape(-1, table.shape[-1]), np.indices(table.shape[:2])[0].ravel()
        corners = as_corners(rows[:, columns.box : columns.box + 4], bool(are_corners))
        return Boxes(
            corners[:, [1, 0, 3, 2]] if is_swapped else corners,
            rows[:, columns.score],
            np.zeros(len(rows)) if columns.number is None else rows[:, columns.number],
            images if columns.image is None else rows[:, columns.image],
        )

    return decode
