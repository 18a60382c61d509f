"""Reading the samples, and setting up the check that a shrunk model has to pass."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphhalf.core.model import Reference
from graphhalf.core.running import Feed
from graphhalf.errors import UsageError
from graphhalf.metrics.detection import BoxDecoder
from graphhalf.metrics.metric import Limits
from graphhalf.precision.floats import Array
from graphhalf.runtimes.opencv import OpenCV
from graphhalf.runtimes.opencv_installs import is_installed, packages_of
from graphhalf.support import optional
from graphhalf.support.files import StrPath
from graphhalf.support.lazy import Lazy
from graphhalf.support.progress import Progress
from graphhalf.verification.images import Preprocessing
from graphhalf.verification.labels import labelled
from graphhalf.verification.made_up import made_up_samples
from graphhalf.verification.original import LoadedOriginal
from graphhalf.verification.sample_files import SampleFiles
from graphhalf.verification.samples import Sample, distinct, read_samples
from graphhalf.verification.verifier import Verifier

DEFAULT_TOLERANCE, _INEXACT_TOLERANCE = 0.02, 0.05
_AGREEMENT_OF_BOXES = 0.95
_MADE_UP, _MADE_UP_FOR_A_LIMIT = 2, 4
_WEAK_EVIDENCE = "Random input is weak evidence, either way. Give real inputs with --samples."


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
    is_strict: bool
    """True if the user asked for limits. Otherwise the error of rounding is only reported."""
    tolerance: float | None
    """The tolerance that the user gave."""
    has_size_budget: bool
    min_agreement: float | None
    task: str | None
    decode_boxes: BoxDecoder | None
    own_runtime: str
    runtimes: Sequence[str]
    """The runtimes that the user named. Without any, each that is installed is used."""
    opencv_releases: Sequence[str]
    opencv_pythons: Sequence[StrPath]
    draws_samples: bool = False
    """True if a report is to show the samples that changed most."""

    @property
    def is_required(self) -> bool:
        """True if the user asked for the check, so that it is an error if it cannot be run."""
        named = self.runtimes or self.opencv_releases or self.opencv_pythons
        return self.is_strict or bool(named)

    @property
    def inexact_limit(self) -> float:
        """The error allowed where a model in low precision is made to run in float32."""
        return _INEXACT_TOLERANCE if self.tolerance is None else self.tolerance

    @property
    def limits_for_boxes(self) -> Limits:
        """The limits for a detector on real samples, whose error counts only with --tolerance."""
        usual = None if self.has_size_budget else _AGREEMENT_OF_BOXES
        return Limits(
            math.inf if self.tolerance is None else self.tolerance,
            usual if self.min_agreement is None else self.min_agreement,
        )

    def error_limit(self, is_inexact: bool) -> float:
        """Returns the error above which a check fails."""
        if self.tolerance is not None:
            return self.tolerance
        if self.has_size_budget or not self.is_strict:
            return math.inf
        return _INEXACT_TOLERANCE if is_inexact else DEFAULT_TOLERANCE


def make_verifier(
    original: Reference, settings: CheckSettings, progress: Progress, is_inexact: bool = False
) -> Verifier:
    """Returns a verifier for shrunk forms of this original, and installs any OpenCV that it needs.

    `is_inexact` says that the original computes in low precision, and the shrunk model in float32.
    """
    opencvs, loaded, signed = list(_opencvs(settings, progress)), LoadedOriginal(original), None
    if settings.samples or isinstance(settings.samples, Lazy):
        samples, warnings = _samples(original, settings, progress)
    else:
        count = _MADE_UP_FOR_A_LIMIT if settings.is_strict else _MADE_UP
        samples, signed = made_up_samples(original.signature.inputs, count, loaded)
        warnings = [_WEAK_EVIDENCE] if settings.is_strict else []
    return Verifier(
        original=original,
        loaded=loaded,
        samples=samples,
        signed_feed=signed,
        steps=settings.steps,
        min_agreement=settings.min_agreement,
        limits_for_boxes=settings.limits_for_boxes,
        task=settings.task,
        decode_boxes=settings.decode_boxes,
        warnings=warnings,
        tolerance=settings.error_limit(is_inexact),
        reports_own_runtime=settings.own_runtime in (settings.runtimes or [settings.own_runtime]),
        requires_own_runtime=settings.own_runtime in settings.runtimes,
        opencvs=opencvs,
    )


def _samples(
    original: Reference, settings: CheckSettings, progress: Progress
) -> tuple[list[Sample], list[str]]:
    """Returns the user's samples, and the warnings about them."""
    if not settings.samples:
        raise UsageError(
            "The iterator of samples gave nothing, as it does when it has been read before. "
            "Give a new one, or a list."
        )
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


def _opencvs(settings: CheckSettings, progress: Progress) -> Iterator[OpenCV]:
    """Yields this Python's OpenCV, unless other Pythons replace it, and each named one."""
    if "opencv" not in (settings.runtimes or ["opencv"]):
        return
    others = [release for release in settings.opencv_releases if not is_installed(release)]
    is_named = len(others) < len(settings.opencv_releases)
    if not (others or settings.opencv_pythons):
        yield OpenCV(is_named=is_named or bool(settings.runtimes))
    elif is_named or (not settings.opencv_pythons and optional.is_installed("cv2")):
        yield OpenCV(is_named=is_named)
    yield from (OpenCV(python, is_named=True) for python in settings.opencv_pythons)
    yield from (OpenCV(packages=packages_of(x, progress), is_named=True) for x in others)
