"""Segmenters: how well the masks of two models overlap."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphhalf.metrics import drawing
from graphhalf.metrics.classification import softmax_axis
from graphhalf.metrics.metric import NamedSample, Outputs
from graphhalf.metrics.relative_error import MOST_SAMPLES_NAMED
from graphhalf.metrics.task import Clues, Task, Values
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error
from graphhalf.results import MaskFigures, OutputCheck, SampleChange


@dataclass(frozen=True)
class Segmentation(Task):
    """Agreement is the mean IoU of the masks, over the classes that the original finds."""

    outputs: Sequence[str]
    axis: int | None
    """The axis of the classes, or None for one mask or for class numbers."""
    are_probabilities: bool
    name: str = "segment"
    evidence: str = "a class for each pixel"

    def with_figures(
        self,
        check: OutputCheck,
        original: Outputs,
        candidate: Outputs,
        samples: Sequence[NamedSample],
    ) -> OutputCheck:
        totals, changes = (Counter[int](), Counter[int](), Counter[int]()), []
        for sample, wanted, got in zip(
            samples, original[check.name], candidate[check.name], strict=True
        ):
            before, after = self._classes(wanted), self._classes(got)
            counts = _count(before), _count(after), _count(before[before == after])
            for total, count in zip(totals, counts, strict=True):
                total.update(count)
            if (overlaps := _overlaps(*counts)) and min(overlaps.values()) < 1:
                mean = float(np.mean([*overlaps.values()]))
                changes.append(
                    SampleChange(sample.name, relative_error([wanted], [got]), agreement=mean)
                )
        overlaps = _overlaps(*totals)
        worst = min(overlaps, key=overlaps.__getitem__)
        changes.sort(key=lambda change: change.agreement or 0)
        return replace(
            check,
            agreement=float(np.mean([*overlaps.values()])),
            masks=MaskFigures(len(overlaps), worst, overlaps[worst]),
            most_changed=tuple(changes[:MOST_SAMPLES_NAMED]) or check.most_changed,
        )

    def errors(self, original: Outputs, candidate: Outputs) -> list[float]:
        """Returns the error of the probabilities, in which each class counts alike."""
        wanted, got = original[self.outputs[0]], candidate[self.outputs[0]]
        if wanted[0].dtype.kind != "f":
            return []
        if not math.isfinite(relative_error(wanted, got)):
            return [math.inf]
        lost = pixels = np.zeros(1)
        for before, after in zip(map(self._chances, wanted), map(self._chances, got), strict=True):
            lost = lost + np.square(after - before).sum(axis=1)
            pixels = pixels + np.bincount(before.argmax(axis=0), minlength=len(before))
        return [math.sqrt(np.mean(lost[pixels > 0] / pixels[pixels > 0]))]

    def picture(self, photo: Array, values: Values) -> Array | None:
        classes = self._classes(values[self.outputs[0]]).squeeze()
        return drawing.with_mask(photo, classes[0] if classes.ndim > 2 else classes)

    def _classes(self, value: Array) -> Array:
        if self.axis is not None:
            return np.asarray(value.argmax(self.axis))
        threshold = 0.5 if self.are_probabilities else 0
        return (value > threshold if value.dtype.kind == "f" else value).astype(int)

    def _chances(self, value: Array) -> Array:
        """Returns a row for each class, with its probability at each pixel."""
        if self.axis is None:
            other = 1 - value if self.are_probabilities else np.zeros_like(value)
            rows = np.stack([other.ravel(), value.ravel()])
        else:
            rows = np.moveaxis(value, self.axis, 0).reshape(value.shape[self.axis], -1)
        if self.are_probabilities:
            return rows
        powers = np.exp(rows - rows.max(axis=0))
        return np.asarray(powers / powers.sum(axis=0))


def recognize(name: str, example: Array, clues: Clues) -> Task | None:
    """Returns the task if the output holds a class, or class scores, for each pixel."""
    sizes, image = [size for size in example.shape[1:] if size > 1], clues.image
    is_scores = clues.is_stated or name in clues.hints.class_scores
    if len(sizes) < 2:
        return None
    if example.dtype.kind != "f":
        return Segmentation([name], None, False) if is_scores else None
    if len(sizes) == 2:
        is_sigmoid = name in clues.hints.sigmoids and example.ndim == 4
        is_share = bool(example.min() >= 0 and example.max() <= 1)
        return Segmentation([name], None, is_share) if is_sigmoid or clues.is_stated else None
    if (axis := softmax_axis(example)) is not None:
        return Segmentation([name], axis, True)
    axis = example.ndim - 1 if image.channels_last else 1
    if len(image.shape) != 4 or example.ndim != 4:
        return Segmentation([name], axis, False) if clues.is_stated else None
    # A model may take its images channels first, and still give them channels last.
    axis = 3 if example.shape[1:3] == image.plane != example.shape[2:] else axis
    plane = tuple(size for place, size in enumerate(example.shape) if place not in (0, axis))
    has_classes = plane == image.plane and example.shape[axis] not in (3, image.channels)
    return Segmentation([name], axis, False) if is_scores or has_classes else None


def _count(classes: Array) -> Counter[int]:
    values, counts = np.unique(classes, return_counts=True)
    return Counter(dict(zip(values.tolist(), counts.tolist(), strict=True)))


def _overlaps(before: Counter[int], after: Counter[int], both: Counter[int]) -> dict[int, float]:
    return {each: both[each] / (before[each] + after[each] - both[each]) for each in before}
