"""What both searches start from: their shares of the samples, a probe and a calibration."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphhalf.core.running import Feed, Probe
from graphhalf.jobs.checking import Checker
from graphhalf.planning.calibration import Calibration
from graphhalf.planning.ladders import Ladder, only_if_needed
from graphhalf.planning.split import Split
from graphhalf.precision.floats import Array
from graphhalf.support.lazy import Lazy, spooled
from graphhalf.support.progress import tracked
from graphhalf.verification.verifier import Verifier


class SharedSamples(NamedTuple):
    """The samples of a search, by their use."""

    fitting: Sequence[Feed]
    tuning: Verifier
    confirming: Verifier


def share_samples(verifier: Verifier, split: Split, *, with_mirrored: bool) -> SharedSamples:
    """Deals the samples out. `with_mirrored` also fits to the mirror image of each photo."""
    samples = verifier.samples
    if (highest := max(samples, key=lambda x: x.labels)).labels:  # its class needs a score too
        replace(verifier, samples=[highest], min_agreement=None).check_questions()
    fitting = Lazy(samples[index].read for index in split.fitting)
    if with_mirrored and verifier.steps:
        fitting = spooled(each for feed in fitting for each in (feed, _mirrored(feed, verifier)))
    confirming = [samples[index] for index in split.confirming]
    warnings = [*verifier.warnings]
    if any(x.labels for x in samples) and not any(x.labels for x in confirming):
        warnings.append("The search used every labelled sample, so there is no top-1. Label more.")
    tuning = replace(verifier, samples=[samples[index] for index in split.tuning])
    held_out = replace(verifier, samples=confirming, warnings=warnings)
    held_out.check_questions()
    return SharedSamples(fitting, tuning, held_out)


def load_probe(ladders: Sequence[Ladder], checker: Checker) -> tuple[list[Ladder], Probe]:
    """Loads the model, and takes the weights that the outputs do not need out of the search."""
    checker.progress("Loading the model", 0, 1)
    probe = checker.model.probe([ladder[0].weight for ladder in ladders if len(ladder) > 1])
    verifier = checker.verifier
    needed = probe.needed_by(verifier.original.signature.outputs, fed=verifier.feeds[0])
    return only_if_needed(ladders, needed), probe


def calibrate(
    ladders: Sequence[Ladder],
    probe: Probe,
    feeds: Sequence[Feed],
    checker: Checker,
    *,
    zipped: bool = False,
) -> Calibration:
    """Calibrates on the feeds, above all on the places that decide the result of the task."""
    importance = _importance(probe, feeds, checker)
    return Calibration(
        ladders, probe, feeds, checker.progress, zipped=zipped, importance=importance
    )


def _importance(probe: Probe, feeds: Sequence[Feed], checker: Checker) -> list[Array] | None:
    verifier = checker.verifier
    detection = verifier.metric.detection if verifier.finds_boxes else None
    if not detection or not {*detection.outputs} <= {*verifier.original.signature.outputs}:
        return None
    results = (
        next(probe.run([feed], detection.outputs, {}))
        for feed in tracked(feeds, "Finding boxes", checker.progress)
    )
    return [detection.importance(dict(zip(detection.outputs, x, strict=True))) for x in results]


def _mirrored(feed: Feed, verifier: Verifier) -> Feed:
    """The last layers see few positions in each image, so more images fit them better."""
    name = next(name for name, value in feed.items() if value.ndim > 1)
    columns = -2 if verifier.original.is_channels_last(name) else -1
    return {**feed, name: np.flip(feed[name], columns).copy()}
