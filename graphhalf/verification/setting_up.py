"""Reading the samples, and setting up the check that a shrunk model has to pass."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphhalf.core.model import Reference
from graphhalf.core.running import Feed
from graphhalf.errors import UsageError
from graphhalf.precision.floats import Array
from graphhalf.runtimes.base import Runtime
from graphhalf.runtimes.opencv import OpenCV
from graphhalf.runtimes.own import OWN_RUNTIMES
from graphhalf.support.files import StrPath
from graphhalf.support.lazy import Lazy
from graphhalf.support.progress import Progress
from graphhalf.verification.images import Preprocessing
from graphhalf.verification.labels import labelled
from graphhalf.verification.noise import random_samples
from graphhalf.verification.sample_files import SampleFiles
from graphhalf.verification.samples import Sample, distinct, read_samples
from graphhalf.verification.verifier import Verifier

_RANDOM = "Random input is weak evidence, either way. Give real inputs with --samples."


@dataclass(frozen=True, kw_only=True)
class CheckSettings:
    """On which inputs and in which runtimes a model is checked, and what it has to meet."""

    samples: Sequence[StrPath | Array | Feed]
    found: SampleFiles
    """The files that the paths among the samples stand for."""
    fewest_samples: int
    """With fewer, a warning says that the result cannot be trusted."""
    labels: StrPath | Array | Sequence[int] | None
    steps: Preprocessing | None
    """How images are prepared. None if no sample is an image file."""
    tolerance: float
    min_agreement: float | None
    runtimes: Sequence[str]
    required: Sequence[str]
    """The runtimes that may not be skipped."""
    opencv_pythons: Sequence[StrPath]


def make_verifier(original: Reference, settings: CheckSettings, progress: Progress) -> Verifier:
    """A verifier for shrunk forms of this original."""
    samples, warnings = _samples(original, settings, progress)
    return Verifier(
        original=original,
        samples=samples,
        steps=settings.steps,
        min_agreement=settings.min_agreement,
        warnings=warnings,
        is_random=not settings.samples,
        tolerance=settings.tolerance,
        runtimes=list(_runtimes(settings)),
        required=settings.required,
    )


def _samples(
    original: Reference, settings: CheckSettings, progress: Progress
) -> tuple[list[Sample], list[str]]:
    """The samples, and the warnings about them."""
    if not settings.samples:
        if isinstance(settings.samples, Lazy):
            raise UsageError(
                "The iterator of samples gave nothing, as it does when it has been read before. "
                "Give a new one, or a list."
            )
        return random_samples(original.signature.inputs), [_RANDOM]
    samples = list(read_samples(_in_order(settings), original, settings.steps or Preprocessing()))
    unmatched: list[str] = []
    if (labels := settings.labels) is not None:
        given = Path(labels) if isinstance(labels, str | os.PathLike) else np.array(labels)
        samples, unmatched = labelled(samples, given)
    samples, weaknesses = distinct(samples, settings.fewest_samples, progress)
    return samples, [*settings.found.warnings, *unmatched, *weaknesses]


def _in_order(settings: CheckSettings) -> Iterator[Path | Array | Feed]:
    for source in settings.samples:
        if isinstance(source, str | os.PathLike):
            yield from settings.found.by_source[Path(source)]
        else:
            yield source


def _runtimes(settings: CheckSettings) -> Iterator[Runtime]:
    for name in settings.runtimes:
        if name == "opencv":
            yield from [OpenCV(python) for python in settings.opencv_pythons] or [OpenCV()]
        else:
            yield OWN_RUNTIMES[name]
