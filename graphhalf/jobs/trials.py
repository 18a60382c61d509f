"""From the options to the trial that a shrunk model has to pass."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from graphhalf.core.model import Reference
from graphhalf.core.running import Feed
from graphhalf.errors import UsageError
from graphhalf.jobs import usage
from graphhalf.jobs.formats import Format
from graphhalf.options import RUNTIMES, VerifyOptions
from graphhalf.precision.floats import Array
from graphhalf.runtimes.opencv import OpenCV
from graphhalf.runtimes.own import OWN_RUNTIMES
from graphhalf.support.files import StrPath
from graphhalf.support.lazy import Lazy
from graphhalf.support.progress import Progress
from graphhalf.verification.images import Preprocessing
from graphhalf.verification.labels import labelled
from graphhalf.verification.noise import random_samples
from graphhalf.verification.sample_files import find_samples, is_image
from graphhalf.verification.samples import distinct, read_samples
from graphhalf.verification.trial import Trial

_RANDOM = "Random input is weak evidence, either way. Give real inputs with --samples."


def make_trial(
    original: Reference, small: Format, options: VerifyOptions, progress: Progress, fewest: int = 1
) -> Trial:
    """`fewest` samples are needed for a result that can be trusted."""
    files, warnings, by_source = find_samples(options.samples, options.labels)
    usage.check_trial(options, small, has_images := any(map(is_image, files)))
    steps = Preprocessing(options.scale, options.mean, options.swap_rb, options.std, options.crop)
    able = [name for name in RUNTIMES if name in ("opencv", small.runtime)]
    pythons: Sequence[StrPath | None] = options.opencv_pythons or [None]
    if options.samples:
        samples = list(read_samples(_in_order(options, by_source), original, steps))
        if (labels := options.labels) is not None:
            given = Path(labels) if isinstance(labels, str | os.PathLike) else np.array(labels)
            samples, strays = labelled(samples, given)
            warnings += strays
        samples, weaknesses = distinct(samples, fewest, progress)
        warnings += weaknesses
    elif isinstance(options.samples, Lazy):
        raise UsageError(
            "The iterator of samples gave nothing, as it does when it has been read before. "
            "Give a new one, or a list."
        )
    else:
        samples = random_samples(original.signature.inputs)
        warnings = [_RANDOM]
    return Trial(
        original=original,
        samples=samples,
        steps=steps if has_images else None,
        min_agreement=options.min_agreement,
        warnings=warnings,
        is_random=not options.samples,
        tolerance=options.error_limit,
        runtimes=[
            runtime
            for name in dict.fromkeys(options.runtimes or able)
            for runtime in ([*map(OpenCV, pythons)] if name == "opencv" else [OWN_RUNTIMES[name]])
        ],
        required=options.runtimes or (["opencv"] if options.opencv_python else []),
    )


def _in_order(
    options: VerifyOptions, files: Mapping[Path, list[Path]]
) -> Iterator[Path | Array | Feed]:
    for source in options.samples:
        if isinstance(source, str | os.PathLike):
            yield from files[Path(source)]
        else:
            yield source
