"""Classifiers: how often a model picks the original's class, or the right one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphhalf.metrics.metric import NamedSample, Outputs
from graphhalf.metrics.relative_error import MOST_SAMPLES_NAMED
from graphhalf.metrics.task import Clues, Task
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error
from graphhalf.results import Accuracy, OutputCheck, SampleChange

_95_PERCENT = 1.96
_RIVALS = 5


@dataclass(frozen=True)
class Classification(Task):
    """Agreement is the share of samples, or of the steps of a sequence, that keep their class."""

    outputs: Sequence[str]
    decode: Callable[[Array], Array]
    classes: int | None
    """The number of classes, if each row of a batch gets one class, so that labels apply."""
    name: str = "classify"
    evidence: str = "class scores"

    def with_figures(
        self,
        check: OutputCheck,
        original: Outputs,
        candidate: Outputs,
        samples: Sequence[NamedSample],
    ) -> OutputCheck:
        same = count = 0
        changes, labelled = [], list[tuple[int, int, int]]()
        results = zip(samples, original[check.name], candidate[check.name], strict=True)
        for sample, wanted, got in (each for each in results if each[1].size):
            before, after = self.decode(wanted), self.decode(got)
            same, count = same + int(np.sum(before == after)), count + before.size
            if self.classes:
                labelled += zip(sample.labels, before, after, strict=False)
                error = relative_error([wanted], [got])
                changes.append(SampleChange(sample.name, error, int(before[0]), int(after[0])))
        check = replace(check, agreement=same / count)
        if not self.classes:
            return check
        changes.sort(key=lambda change: (change.class_before == change.class_after, -change.error))
        has_labels = labelled and max(labelled)[0] < self.classes
        return replace(
            check,
            top1_agreement=check.agreement,
            accuracy=accuracy(*zip(*labelled, strict=True)) if has_labels else None,
            most_changed=tuple(change for change in changes[:MOST_SAMPLES_NAMED] if change.error),
        )

    def errors(self, original: Outputs, candidate: Outputs) -> list[float]:
        """Returns the error of the leads among the best classes, which decide the class."""
        wanted, got = original[self.outputs[0]], candidate[self.outputs[0]]
        if not all(map(_has_many_classes, wanted)):
            return []
        if not math.isfinite(relative_error(wanted, got)):
            return [math.inf]
        return [relative_error(map(_leads, wanted, wanted), map(_leads, wanted, got))]


def recognize(name: str, example: Array, clues: Clues) -> Task | None:
    """Returns the task if the output holds classes or their scores."""
    is_scores = clues.is_stated or name in clues.hints.class_scores
    if example.dtype.kind != "f":
        return Classification([name], np.asarray, None) if is_scores else None
    if is_scores and example.ndim == 1 < example.size and clues.image.shape[:1] == (1,):
        return Classification([name], lambda scores: scores[None].argmax(1), example.size)
    sizes = [size for size in example.shape[1:] if size > 1]
    if is_scores and len(sizes) == 1:
        return Classification([name], lambda x: x.reshape(len(x), -1).argmax(1), sizes[0])
    if name in clues.hints.sigmoids and not sizes:
        return Classification([name], lambda chances: (chances.ravel() > 0.5).astype(int), 2)
    axis = softmax_axis(example) if len(sizes) > 1 else None
    if axis is None and not (clues.is_stated and len(sizes) == 2):
        return None
    return Classification([name], lambda scores: scores.argmax(axis or -1), None)


def softmax_axis(example: Array) -> int | None:
    """Returns the axis along which the values are probabilities that sum to one."""
    if example.min() >= 0:
        for axis in (axis for axis in (-1, 1) if example.shape[axis] > 1):
            if np.allclose(example.sum(axis), 1, atol=1e-3):
                return axis
    return None


def accuracy(labels: Sequence[int], before: Sequence[int], after: Sequence[int]) -> Accuracy:
    """Returns top-1, with the margin of Agresti and Min (2005), which suits few changes."""
    was_right, is_right = np.equal(before, labels), np.equal(after, labels)
    lost, gained = int((was_right & ~is_right).sum()), int((is_right & ~was_right).sum())
    count = len(labels) + 2
    margin = _95_PERCENT * math.sqrt(lost + gained + 1 - (gained - lost) ** 2 / count) / count
    return Accuracy(len(labels), float(was_right.mean()), float(is_right.mean()), margin)


def _has_many_classes(scores: Array) -> bool:
    is_a_row_each = scores.ndim > 1 and scores.size == len(scores) * max(scores.shape[1:]) > 0
    return is_a_row_each and scores.dtype.kind == "f" and scores[0].size > _RIVALS


def _leads(original: Array, scores: Array) -> Array:
    """Returns how far each of the original's best classes is above their mean."""
    best = np.argsort(original.reshape(len(original), -1), axis=1)[:, -_RIVALS:]
    rivals = np.take_along_axis(scores.reshape(len(scores), -1), best, axis=1)
    return np.asarray(rivals - rivals.mean(axis=1, keepdims=True))
