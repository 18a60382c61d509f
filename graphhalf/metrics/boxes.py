"""The boxes that a detector finds in one sample, and matching them with another's."""

from typing import NamedTuple

import numpy as np

from graphhalf.precision.floats import Array
from graphhalf.support.optional import require

CONFIDENT, STILL_FOUND = 0.4, 0.3
"""A box counts from the first score on. It is not lost until its score is below the second."""
_SUPPRESSED_ABOVE, _SAME_FROM = 0.45, 0.5
_SIDE = 1000.0


class Boxes(NamedTuple):
    """Each field has one row for each box."""

    corners: Array
    """Left, top, right and bottom."""
    scores: Array
    classes: Array
    images: Array
    """The place of the box's image in the batch."""

    def taken(self, rows: Array) -> "Boxes":
        """Returns the boxes that an array of indices or of booleans selects."""
        return Boxes(*(field[rows] for field in self))


def as_corners(coordinates: Array, are_corners: bool) -> Array:
    """Returns rows of corners, from those or from a centre, a width and a height."""
    if are_corners:
        return coordinates.astype(np.float64)
    centres, halves = coordinates[..., :2].astype(np.float64), coordinates[..., 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=-1)


def suppressed(boxes: Boxes) -> Boxes:
    """Returns the boxes that non-maximum suppression leaves, for each class of each image."""
    cv2, kept = require("cv2", "Judging a detector"), []
    boxes = boxes.taken(np.flatnonzero(np.isfinite(boxes.corners).all(axis=1)))
    sizes = np.c_[boxes.corners[:, :2], boxes.corners[:, 2:] - boxes.corners[:, :2]]
    for image, number in set(zip(boxes.images.tolist(), boxes.classes.tolist(), strict=True)):
        rows = np.flatnonzero((boxes.images == image) & (boxes.classes == number))
        scores = boxes.scores[rows].tolist()
        picked = cv2.dnn.NMSBoxes((_SIDE * sizes[rows]).tolist(), scores, 0, _SUPPRESSED_ABOVE)
        kept += rows[np.array(picked, int).ravel()].tolist()
    return boxes.taken(np.array(sorted(kept), int))


def partners(these: Boxes, others: Boxes) -> Array:
    """Returns for each box the index of the other box that is the same, or -1 if none is.

    Two boxes are the same if they have one class, and an IoU of at least a half.
    """
    if not len(others.scores):
        return np.full(len(these.scores), -1)
    a, b = these.corners[:, None], others.corners[None]
    shared = (
        (np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    )
    union = _area(a) + _area(b) - shared
    # Boxes without an area, as at the edge of an image, are the same if their corners are near.
    is_near = np.abs(a - b).max(-1) <= 0.01 * np.abs(a).max(-1)
    overlaps = np.where(union > 0, shared / np.maximum(union, 1e-30), is_near)
    overlaps[~are_of_one_kind(these, others)] = 0
    return np.where(overlaps.max(axis=1) >= _SAME_FROM, overlaps.argmax(axis=1), -1)


def are_of_one_kind(these: Boxes, others: Boxes) -> Array:
    """Returns for each pair of boxes whether they have one class, and are in one image."""
    same_class = these.classes[:, None] == others.classes
    return np.asarray(same_class & (these.images[:, None] == others.images))


def _area(corners: Array) -> Array:
    return np.asarray((corners[..., 2:] - corners[..., :2]).clip(0).prod(-1))
