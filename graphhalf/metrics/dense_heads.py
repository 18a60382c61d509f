"""Recognizing and decoding a detector's head that gives a box and scores for every anchor."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from graphhalf.metrics.boxes import STILL_FOUND, Boxes, as_corners, suppressed
from graphhalf.metrics.task import Clues, Values
from graphhalf.precision.floats import Array

_STRIDES = ((8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32))
_ANCHORS_OF_YOLOV5 = 3
_FAINT = 0.01
_LARGEST_LOG_SIZE = 20


class Anchors(NamedTuple):
    """A decoded head. Both arrays start with the batch and the anchors."""

    corners: Array
    scores: Array
    """The score of each class, with any objectness multiplied in."""


@dataclass(frozen=True)
class DenseHead:
    """A head whose boxes still need a threshold and non-maximum suppression."""

    description: str
    outputs: Sequence[str]
    decode: Callable[[Values], Anchors]

    def boxes(self, values: Values, lowest: float = STILL_FOUND) -> Boxes:
        """Returns the boxes with at least that score, each with its best class."""
        corners, scores = self.decode(values)
        images, anchors = np.nonzero(scores.max(axis=-1) >= lowest)
        rows = scores[images, anchors]
        return suppressed(Boxes(corners[images, anchors], rows.max(-1), rows.argmax(-1), images))


def recognize(examples: Sequence[Values], clues: Clues) -> DenseHead | None:
    """Returns the head, from the outputs for a few samples."""
    names = [
        name for name, x in examples[0].items() if x.ndim == 3 and x.dtype.kind == "f" and x.size
    ]
    heads = (_in_one_output(name, [each[name] for each in examples], clues) for name in names)
    return _in_two_outputs(names, examples, clues) or next(filter(None, heads), None)


def _in_one_output(name: str, values: Sequence[Array], clues: Clues) -> DenseHead | None:
    """Each anchor has four coordinates, and then its scores. Keypoints or masks may follow."""
    for axis in sorted((1, 2), key=values[0].shape.__getitem__):  # the axis of the channels
        anchors, channels = values[0].shape[3 - axis], values[0].shape[axis]
        grids = [
            (cells, anchors // len(cells)) for cells in _grids(clues) if not anchors % len(cells)
        ]
        cells, per_cell = next((x for x in grids if x[1] in (1, _ANCHORS_OF_YOLOV5)), (None, 0))
        if channels < 5 or not (per_cell or clues.is_stated):
            continue
        if any(value.ndim != 3 or value.shape[axis] != channels for value in values):
            continue
        rows = np.concatenate([np.moveaxis(x, axis, -1).reshape(-1, channels) for x in values])
        are_scores = ((rows[:, 4:] >= 0) & (rows[:, 4:] <= 1)).all(axis=0)
        if not (count := int(np.append(are_scores, False).argmin())):
            continue
        is_decoded = per_cell != 1 or cells is None or _follows(rows, cells)
        if not is_decoded and not clues.is_stated and 0 <= rows.min() <= rows.max() <= 1:
            continue  # these are all scores, and the boxes are elsewhere
        is_raw = axis == 2 and not is_decoded
        if is_raw and len(rows) % anchors == 0:
            return _head("a YOLOX head", name, axis, count, has_objectness=True, cells=cells)
        if (rows[:, 2:4] < 0).any():
            continue
        # Where objectness says that nothing is there, the class scores need not be low as well.
        has_objectness = count > 1 and (
            per_cell == _ANCHORS_OF_YOLOV5
            or (
                axis == 2
                and np.median(rows[:, 5 : 4 + count].max(axis=1)) > _FAINT
                and per_cell == 1
            )
        )
        kind = "YOLOv5" if has_objectness else "YOLOv8"
        are_corners = bool((rows[:, 2:4] >= rows[:, :2]).all())
        return _head(f"a head like {kind}'s", name, axis, count, bool(has_objectness), are_corners)
    return None


def _head(
    description: str,
    name: str,
    axis: int,
    count: int,
    has_objectness: bool,
    are_corners: bool = False,
    cells: Array | None = None,
) -> DenseHead:
    def decode(values: Values) -> Anchors:
        rows = np.moveaxis(values[name], axis, -1)
        boxes, scores = rows[..., :4], rows[..., 4 : 4 + count]
        if cells is not None and len(cells) == rows.shape[1]:  # offsets and logarithms, in cells
            sizes = np.exp(np.minimum(boxes[..., 2:], _LARGEST_LOG_SIZE))
            boxes = np.concatenate([boxes[..., :2] + cells[:, :2], sizes], -1) * cells[:, 2:]
        if has_objectness and count > 1:
            scores = scores[..., :1] * scores[..., 1:]
        return Anchors(as_corners(boxes, are_corners), scores)

    return DenseHead(description, [name], decode)


def _in_two_outputs(
    names: Sequence[str], examples: Sequence[Values], clues: Clues
) -> DenseHead | None:
    """One output has the corners of each anchor's box, and another its scores."""
    first = examples[0]
    for boxes, scores in ((a, b) for a in names for b in names if a != b):
        is_named_so = re.search("(?i)box", boxes) and re.search("(?i)score|conf", scores)
        fits = first[boxes].shape == (*first[scores].shape[:2], 4)
        if not fits or not (is_named_so or clues.is_stated) or boxes in clues.hints.unordered:
            continue
        are_scores = all(x[scores].min() >= 0 and x[scores].max() <= 1 for x in examples)
        if are_scores and all((x[boxes][..., 2:] >= x[boxes][..., :2]).all() for x in examples):
            return _pair(boxes, scores, np.allclose(first[scores].sum(-1), 1, atol=1e-3))
    return None


def _pair(boxes: str, scores: str, has_background: bool) -> DenseHead:
    def decode(values: Values) -> Anchors:
        return Anchors(as_corners(values[boxes], True), values[scores][..., int(has_background) :])

    return DenseHead("boxes and scores for each anchor", [scores, boxes], decode)


def _grids(clues: Clues) -> Iterator[Array]:
    """Yields the column, the row and the stride of every cell, for each usual set of strides."""
    if not clues.image.shape:
        return
    for strides in _STRIDES:
        levels = []
        for stride in strides:
            rows, columns = np.indices([math.ceil(side / stride) for side in clues.image.plane])
            levels.append(np.c_[columns.ravel(), rows.ravel(), np.full(rows.size, stride)])
        yield np.concatenate(levels).astype(np.float32)


def _follows(rows: Array, cells: Array) -> bool:
    """Returns whether the boxes lie where their cells do, as they do once they are decoded."""
    with np.errstate(all="ignore"):
        return bool(
            np.corrcoef(rows[: len(cells), 1], (cells[:, 1] + 0.5) * cells[:, 2])[0, 1] > 0.7
        )
