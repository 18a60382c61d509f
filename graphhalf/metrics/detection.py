"""Detectors: whether a model still finds the boxes that the original is confident of."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphhalf.errors import UsageError, reraised_as
from graphhalf.metrics import dense_heads, drawing, list_heads
from graphhalf.metrics.boxes import (
    CONFIDENT,
    STILL_FOUND,
    Boxes,
    are_of_one_kind,
    partners,
    suppressed,
)
from graphhalf.metrics.dense_heads import DenseHead
from graphhalf.metrics.list_heads import ListHead
from graphhalf.metrics.metric import NamedSample, Outputs
from graphhalf.metrics.relative_error import MOST_SAMPLES_NAMED
from graphhalf.metrics.task import Clues, ImageInput, Task, Values, by_sample
from graphhalf.precision.floats import Array
from graphhalf.results import BoxFigures, OutputCheck, SampleChange

BoxDecoder = Callable[[Values], object]
_MOST_EXAMPLES = 16
_NEAR_THE_CUT = 1.1
_LARGEST_SHARE = 2
# A map of importance has a bell around each box. Its mean over the image is the box's score.
_MAP_SIDE, _BACKGROUND, _NEARLY_FOUND = 64, 0.1, 0.1
_SPREAD = 0.35  # of the box's size


@dataclass(frozen=True)
class OwnHead:
    """A head that the user's function decodes."""

    outputs: Sequence[str]
    decode: BoxDecoder

    def boxes(self, values: Values, lowest: float = STILL_FOUND) -> Boxes:
        """Returns the boxes with at least that score, after non-maximum suppression."""
        wanted = "rows of left, top, right, bottom, score and class"
        with reraised_as(UsageError, f"decode_boxes failed: {{}}. It has to return {wanted}."):
            rows = np.asarray(self.decode(values), np.float64)
        if rows.size and rows.shape[-1:] != (6,):
            raise UsageError(f"decode_boxes returned the shape {rows.shape}, and not {wanted}.")
        rows = rows.reshape(-1, 6)
        boxes = Boxes(rows[:, :4], rows[:, 4], rows[:, 5], np.zeros(len(rows)))
        return suppressed(boxes.taken(boxes.scores >= lowest))


@dataclass(frozen=True)
class Detection(Task):
    """Agreement is the share of the original's confident boxes that the other model finds too."""

    head: DenseHead | ListHead | OwnHead
    image: ImageInput
    outputs: Sequence[str]
    evidence: str
    name: str = "detect"

    def with_figures(
        self,
        check: OutputCheck,
        original: Outputs,
        candidate: Outputs,
        samples: Sequence[NamedSample],
    ) -> OutputCheck:
        boxes = found = invented = 0
        score_changes, changes = list[float](), []
        pairs = zip(samples, self._boxes(original), self._boxes(candidate), strict=True)
        for sample, before, after in pairs:
            confident, new = (x.taken(x.scores >= CONFIDENT) for x in (before, after))
            places = partners(confident, after)
            moves = after.scores[places[places >= 0]] - confident.scores[places >= 0]
            extra = int(np.sum(partners(new, before) < 0))
            boxes, found, invented = boxes + len(places), found + len(new.scores), invented + extra
            score_changes += moves.tolist()
            if len(places) or extra:
                # Each box that is lost or invented counts as a change of its whole score.
                change = len(places) - len(moves) + extra + float(np.abs(moves).sum())
                kept = len(moves) / len(places) if len(places) else None
                changes.append(
                    (
                        change,
                        SampleChange(sample.name, change / (len(places) + extra), agreement=kept),
                    )
                )
        changes.sort(key=lambda each: -each[0])
        mean_change = float(np.mean(score_changes)) if score_changes else None
        return replace(
            check,
            agreement=len(score_changes) / boxes if boxes else None,
            boxes=BoxFigures(boxes, invented / found if found else 0.0, mean_change),
            most_changed=tuple(each for _, each in changes[:MOST_SAMPLES_NAMED])
            or check.most_changed,
        )

    def finds_boxes(self, outputs: Outputs) -> bool:
        """Returns whether any sample has a confident box."""
        return any((boxes.scores >= CONFIDENT).any() for boxes in self._boxes(outputs))

    def errors(self, original: Outputs, candidate: Outputs) -> list[float]:
        """Returns the errors of the scores and of the boxes. The background hardly counts."""
        if isinstance(self.head, OwnHead):
            return []
        if not all(np.isfinite(value).all() for x in self.outputs for value in candidate[x]):
            return [math.inf, math.inf]
        if isinstance(self.head, ListHead):
            return _errors_of_lists(self._boxes(original, 0), self._boxes(candidate, 0))
        before, after = (
            map(self.head.decode, by_sample(x, self.outputs)) for x in (original, candidate)
        )
        sums = np.zeros(4)
        for wanted, got in zip(before, after, strict=True):
            weights = np.square(wanted.scores.max(axis=-1))
            sizes = np.tile(wanted.corners[..., 2:] - wanted.corners[..., :2], 2)
            shifts = np.minimum(np.abs(got.corners - wanted.corners) / np.maximum(sizes, 1e-9), 1)
            of_scores = np.square(got.scores - wanted.scores).sum(), np.square(wanted.scores).sum()
            sums += (*of_scores, (weights * np.square(shifts).mean(axis=-1)).sum(), weights.sum())
        return [_root(sums[0], sums[1]), _root(sums[2], sums[3])]

    def importance(self, values: Values) -> Array:
        """Returns a map of the image that is high around each box, and low in the background."""
        boxes = self.head.boxes(values, _NEARLY_FOUND)
        corners = self._as_shares(boxes.corners)
        centres = (corners[:, :2] + corners[:, 2:]) / 2
        spreads = np.maximum((corners[:, 2:] - corners[:, :2]) * _SPREAD, 1 / _MAP_SIDE)
        places = (np.arange(_MAP_SIDE) + 0.5) / _MAP_SIDE
        bells = np.exp(-0.5 * np.square((places - centres[..., None]) / spreads[..., None]))
        bells /= np.maximum(bells.mean(axis=-1, keepdims=True), 1e-9)
        around = np.einsum("b,by,bx->yx", boxes.scores, bells[:, 1], bells[:, 0])
        return np.asarray(_BACKGROUND + np.nan_to_num(around))

    def picture(self, photo: Array, values: Values) -> Array | None:
        boxes = self.head.boxes(values)
        boxes = boxes.taken(boxes.images == 0)
        corners = self._as_shares(boxes.corners)
        return drawing.with_boxes(photo, corners, boxes.scores, boxes.classes)

    def _as_shares(self, corners: Array) -> Array:
        """Returns the corners as shares of the image's width and height."""
        are_shares = np.abs(corners).max(initial=0) <= _LARGEST_SHARE or not self.image.shape
        return corners if are_shares else corners / np.tile(self.image.plane[::-1], 2)

    def _boxes(self, outputs: Outputs, lowest: float = STILL_FOUND) -> Iterator[Boxes]:
        return (self.head.boxes(values, lowest) for values in by_sample(outputs, self.outputs))


def recognize(original: Outputs, clues: Clues, decoder: BoxDecoder | None) -> Detection | None:
    """Returns the task if some outputs are a detector's head, or the user decodes them."""
    examples = list(by_sample(original, list(original))[:_MOST_EXAMPLES])
    if decoder:
        return Detection(
            OwnHead(list(original), decoder), clues.image, list(original), "your decode_boxes"
        )
    # What is certain comes first, even if the user has named the task.
    heads = (
        recognize_head(examples, clues._replace(is_stated=is_stated))
        for is_stated in sorted({False, clues.is_stated})
        for recognize_head in (list_heads.recognize, dense_heads.recognize)
    )
    head = next(filter(None, heads), None)
    return Detection(head, clues.image, head.outputs, head.description) if head else None


def _errors_of_lists(original: Iterator[Boxes], candidate: Iterator[Boxes]) -> list[float]:
    """Compares lists in a way that a few rows which come, go or swap places cannot upset.

    The scores are compared in sorted order, and the boxes by the median distance to the nearest.
    """
    lost = whole = 0.0
    distances = list[float]()
    pairs = list(zip(original, candidate, strict=True))
    # The model cuts its lists off at some score, and one just above that may fall below it.
    lowest = [
        min(each.scores.min(initial=np.inf) for each in side) for side in zip(*pairs, strict=True)
    ]
    cut = _NEAR_THE_CUT * min(lowest) if np.isfinite(lowest).all() else 0
    for before, after in pairs:
        short, long = sorted((-np.sort(-x.scores.astype(float)) for x in (before, after)), key=len)
        unpaired = long[len(short) :]
        lost += (
            np.square(long[: len(short)] - short).sum() + np.square(unpaired[unpaired > cut]).sum()
        )
        whole += np.square(before.scores).sum()
        if len(short):
            gaps = np.linalg.norm(before.corners[:, None] - after.corners, axis=-1)
            gaps /= np.maximum(np.linalg.norm(before.corners, axis=1, keepdims=True), 1e-9)
            distances += np.where(are_of_one_kind(before, after), gaps, 1).min(axis=1).tolist()
    return [_root(lost, whole), float(np.median(distances or [0]))]


def _root(lost: float, whole: float) -> float:
    if whole:
        return math.sqrt(lost / whole)
    return 1.0 if lost else 0.0
