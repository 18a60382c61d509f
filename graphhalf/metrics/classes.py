"""Classifiers and segmenters: how often a model picks the original's class, or the right one."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphhalf.core.model import OutputHints
from graphhalf.errors import InputError, UsageError
from graphhalf.metrics.metric import Limits, NamedSample, Outputs
from graphhalf.metrics.relative_error import MOST_SAMPLES_NAMED, RelativeError
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error
from graphhalf.results import Accuracy, OutputCheck, SampleChange
from graphhalf.support.text import listed

_95_PERCENT = 1.96
_SUSPECT_ACCURACY = 0.2
_RIVALS = 5


class ImageInput(NamedTuple):
    """The model's input, if that is a batch of images."""

    shape: tuple[int, ...] = ()
    channels_last: bool = False


class ClassDecoder(NamedTuple):
    """Turns an output into the class of each sample, or of each pixel."""

    decode: Callable[[Array], Array]
    classes: int | None
    """The number of classes, if each row of a batch gets one class, so that labels apply."""


@dataclass(frozen=True)
class ClassAgreement(RelativeError):
    """Adds agreement and top-1 to the relative error of each output that holds class scores."""

    hints: OutputHints
    image: ImageInput = ImageInput()  # noqa: RUF009
    has_labels: bool = False
    has_limit: bool = False

    def errors(self, original: Outputs, candidate: Outputs) -> Array:
        """Class scores also get the error of the leads among their best classes."""
        errors = list(super().errors(original, candidate))
        for error, (name, wanted) in zip(errors[:], original.items(), strict=True):
            if name in self.hints.class_scores and all(map(_has_many_classes, wanted)):
                leads = map(_leads, wanted, wanted), map(_leads, wanted, candidate[name])
                errors.append(relative_error(*leads) if math.isfinite(error) else math.inf)
        return np.array(errors)

    def compare(
        self, original: Outputs, candidate: Outputs, limits: Limits, samples: Sequence[NamedSample]
    ) -> list[OutputCheck]:
        checks = super().compare(original, candidate, limits, samples)
        # Whoever asks about the classes of a model with one output must mean that output.
        is_meant = len(original) == 1 and (self.has_labels or self.has_limit)
        for place, (name, wanted) in enumerate(original.items()):
            is_scores, is_sigmoid = name in self.hints.class_scores, name in self.hints.sigmoids
            decoder = _decoder_for(wanted[0], is_scores or is_meant, is_sigmoid, self.image)
            if decoder and checks[place].relative_error is not None:
                pairs = zip(samples, wanted, candidate[name], strict=True)
                checks[place] = _with_classes(checks[place], decoder, pairs, limits)
        return checks

    def review(self, checks: Sequence[OutputCheck], samples: Sequence[NamedSample]) -> list[str]:
        names = listed(list(dict.fromkeys(check.name for check in checks)))
        unknown = f"needs class scores, and graphhalf sees none in {names}. Name one in --outputs."
        if self.has_limit and all(check.agreement is None for check in checks):
            raise UsageError(f"--min-agreement {unknown}")
        if not self.has_labels:
            return []
        if all(check.top1_agreement is None for check in checks):
            raise UsageError(f"--labels {unknown}")
        if not (accuracies := [check.accuracy.before for check in checks if check.accuracy]):
            highest = max(label for sample in samples for label in sample.labels)
            raise InputError(
                f"--labels has the class {highest}, which {names} has no score for. "
                "Number the classes as the model does, from 0."
            )
        if max(accuracies) >= _SUSPECT_ACCURACY:
            return []
        return [
            f"The original is right on only {max(accuracies):.0%} of the samples. Check that "
            "--labels numbers the classes as the model does, and that the samples are prepared as "
            "in training."
        ]


def _with_classes(
    check: OutputCheck,
    decoder: ClassDecoder,
    results: Iterable[tuple[NamedSample, Array, Array]],
    limits: Limits,
) -> OutputCheck:
    same = count = 0
    changes, labelled = [], list[tuple[int, int, int]]()
    for sample, wanted, got in (each for each in results if each[1].size):
        before, after = decoder.decode(wanted), decoder.decode(got)
        same, count = same + int(np.sum(before == after)), count + before.size
        if decoder.classes:
            labelled += zip(sample.labels, before, after, strict=False)
            error = relative_error([wanted], [got])
            changes.append(SampleChange(sample.name, error, int(before[0]), int(after[0])))
    check = replace(check, agreement=same / count)
    if check.passed and same / count < (least := limits.min_agreement or 0):
        check = replace(check, passed=False, problem=f"the agreement is below {100 * least:g}%")
    if not decoder.classes:
        return check
    changes.sort(key=lambda change: (change.class_before == change.class_after, -change.error))
    has_labels = labelled and max(labelled)[0] < decoder.classes
    return replace(
        check,
        top1_agreement=check.agreement,
        accuracy=accuracy(*zip(*labelled, strict=True)) if has_labels else None,
        most_changed=tuple(change for change in changes[:MOST_SAMPLES_NAMED] if change.error),
    )


def _decoder_for(
    example: Array, is_scores: bool, is_sigmoid: bool, image: ImageInput
) -> ClassDecoder | None:
    """None unless the output holds classes, or scores for them."""
    if not example.size or example.dtype.kind not in "biuf":
        return None
    if example.dtype.kind != "f":
        return ClassDecoder(np.asarray, None) if is_scores else None
    if is_scores and example.ndim == 1 < example.size and image.shape[:1] == (1,):
        return ClassDecoder(lambda scores: scores[None].argmax(1), example.size)
    sizes = [size for size in example.shape[1:] if size > 1]
    if is_scores and len(sizes) == 1:
        return ClassDecoder(lambda scores: scores.reshape(len(scores), -1).argmax(1), sizes[0])
    if is_sigmoid and (not sizes or (example.ndim == 4 and len(sizes) == 2)):
        return ClassDecoder(
            lambda chances: (chances.ravel() > 0.5).astype(int), None if sizes else 2
        )
    if len(sizes) < 2:
        return None
    if example.min() >= 0:
        for axis in (axis for axis in (-1, 1) if example.shape[axis] > 1):
            if np.allclose(example.sum(axis), 1, atol=1e-3):
                return _along(axis)
    axis = 3 if image.channels_last else 1
    if example.ndim != 4 or example.shape[axis] == 1 or len(image.shape) != 4:
        return None
    # An image of the input's size with other channels is taken for a segmenter's.
    differing = [n for n in range(4) if example.shape[n] != image.shape[n]]
    is_segmented = is_scores or (differing == [axis] and example.shape[axis] != 3)
    return _along(axis) if is_segmented else None


def _along(axis: int) -> ClassDecoder:
    return ClassDecoder(lambda scores: scores.argmax(axis), None)


def accuracy(labels: Sequence[int], before: Sequence[int], after: Sequence[int]) -> Accuracy:
    """The margin is that of Agresti and Min (2005) for paired shares, which suits few changes."""
    was_right, is_right = np.equal(before, labels), np.equal(after, labels)
    lost, gained = int((was_right & ~is_right).sum()), int((is_right & ~was_right).sum())
    count = len(labels) + 2
    margin = _95_PERCENT * math.sqrt(lost + gained + 1 - (gained - lost) ** 2 / count) / count
    return Accuracy(len(labels), float(was_right.mean()), float(is_right.mean()), margin)


def _has_many_classes(scores: Array) -> bool:
    is_a_row_each = scores.ndim > 1 and scores.size == len(scores) * max(scores.shape[1:]) > 0
    return is_a_row_each and scores.dtype.kind == "f" and scores[0].size > _RIVALS


def _leads(original: Array, scores: Array) -> Array:
    """How far each of the original's best classes is above their mean. No other score matters."""
    best = np.argsort(original.reshape(len(original), -1), axis=1)[:, -_RIVALS:]
    rivals = np.take_along_axis(scores.reshape(len(scores), -1), best, axis=1)
    return np.asarray(rivals - rivals.mean(axis=1, keepdims=True))
