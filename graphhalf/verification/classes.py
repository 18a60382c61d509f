"""Which class an output picks, for a sample or for each pixel, and how often that is right."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from graphhalf.errors import InputError, UsageError
from graphhalf.precision.floats import Array
from graphhalf.results import Accuracy, OutputCheck
from graphhalf.support.text import listed

_95_PERCENT = 1.96
_SUSPECT_ACCURACY = 0.2


class Picker(NamedTuple):
    pick: Callable[[Array], Array]
    classes: int | None
    """Set if it picks one for each row of a batch, so that labels apply."""


class Meaning(NamedTuple):
    """What the structure of a model says about an output."""

    is_scores: bool
    is_sigmoid: bool
    image: tuple[int, ...]
    """The shape of the model's input, if that is an image."""
    channels_last: bool


def picker_for(example: Array, meaning: Meaning) -> Picker | None:
    """None unless the output holds classes, or scores for them."""
    if not example.size or example.dtype.kind not in "biuf":
        return None
    if example.dtype.kind != "f":
        return Picker(np.asarray, None) if meaning.is_scores else None
    if meaning.is_scores and example.ndim == 1 < example.size and meaning.image[:1] == (1,):
        return Picker(lambda scores: scores[None].argmax(1), example.size)
    sizes = [size for size in example.shape[1:] if size > 1]
    if meaning.is_scores and len(sizes) == 1:
        return Picker(lambda scores: scores.reshape(len(scores), -1).argmax(1), sizes[0])
    if meaning.is_sigmoid and (not sizes or (example.ndim == 4 and len(sizes) == 2)):
        return Picker(lambda chances: (chances.ravel() > 0.5).astype(int), None if sizes else 2)
    if len(sizes) < 2:
        return None
    if example.min() >= 0:
        for axis in (axis for axis in (-1, 1) if example.shape[axis] > 1):
            if np.allclose(example.sum(axis), 1, atol=1e-3):
                return _along(axis)
    axis = 3 if meaning.channels_last else 1
    if example.ndim != 4 or example.shape[axis] == 1 or len(meaning.image) != 4:
        return None
    # An image of the input's size with other channels is taken for a segmenter's.
    differing = [n for n in range(4) if example.shape[n] != meaning.image[n]]
    is_segmented = meaning.is_scores or (differing == [axis] and example.shape[axis] != 3)
    return _along(axis) if is_segmented else None


def _along(axis: int) -> Picker:
    return Picker(lambda scores: scores.argmax(axis), None)


def accuracy(labels: Sequence[int], before: Sequence[int], after: Sequence[int]) -> Accuracy:
    """The margin is that of Agresti and Min (2005) for paired shares, which suits few changes."""
    was_right, is_right = np.equal(before, labels), np.equal(after, labels)
    lost, gained = int((was_right & ~is_right).sum()), int((is_right & ~was_right).sum())
    count = len(labels) + 2
    margin = _95_PERCENT * math.sqrt(lost + gained + 1 - (gained - lost) ** 2 / count) / count
    return Accuracy(len(labels), float(was_right.mean()), float(is_right.mean()), margin)


def check_answers(
    outputs: Sequence[OutputCheck], labels: Sequence[int], wants_agreement: bool
) -> list[str]:
    """Raises if no output could answer what was asked of its classes. Returns warnings."""
    names = listed(list(dict.fromkeys(output.name for output in outputs)))
    unknown = f"needs class scores, and graphhalf sees none in {names}. Name one in --outputs."
    if wants_agreement and all(x.agreement is None for x in outputs):
        raise UsageError(f"--min-agreement {unknown}")
    if labels and all(output.top1_agreement is None for output in outputs):
        raise UsageError(f"--labels {unknown}")
    if labels and not any(output.accuracy for output in outputs):
        raise InputError(
            f"--labels has the class {max(labels)}, which {names} has no score for. "
            "Number the classes as the model does, from 0."
        )
    best = max((output.accuracy.before for output in outputs if output.accuracy), default=1)
    doubt = (
        f"The original is right on only {best:.0%} of the samples. Check that --labels numbers "
        "the classes as the model does, and that the samples are prepared as in training."
    )
    return [doubt] * (best < _SUSPECT_ACCURACY)
