"""From the options to the trial that a shrunk model has to pass."""

from collections.abc import Sequence

from graphhalf.core.model import Reference
from graphhalf.jobs import usage
from graphhalf.jobs.formats import Format
from graphhalf.options import RUNTIMES, VerifyOptions
from graphhalf.runtimes.opencv import OpenCV
from graphhalf.runtimes.own import OWN_RUNTIMES
from graphhalf.support.files import StrPath
from graphhalf.verification import samples
from graphhalf.verification.images import Preprocessing
from graphhalf.verification.trial import Trial

_RANDOM = "Random input is weak evidence, either way. Give real inputs with --samples."


def make_trial(
    original: Reference, small: Format, options: VerifyOptions, fewest: int = 1
) -> Trial:
    """`fewest` samples are needed for a result that can be trusted."""
    files, warnings = samples.find_samples(options.samples)
    usage.check_trial(options, small, has_images=any(map(samples.is_image, files)))
    steps = Preprocessing(options.scale, options.mean, options.swap_rb)
    able = [name for name in RUNTIMES if name in ("opencv", small.runtime)]
    pythons: Sequence[StrPath | None] = options.opencv_pythons or [None]
    if files:
        feeds, weaknesses = samples.distinct(samples.read_feeds(files, original, steps), fewest)
        warnings += weaknesses
    else:
        feeds, warnings = samples.random_feeds(original.signature.inputs), [_RANDOM]
    return Trial(
        original=original,
        feeds=feeds,
        warnings=warnings,
        is_random=not files,
        tolerance=options.error_limit,
        runtimes=[
            runtime
            for name in dict.fromkeys(options.runtimes or able)
            for runtime in ([*map(OpenCV, pythons)] if name == "opencv" else [OWN_RUNTIMES[name]])
        ],
        required=options.runtimes or (["opencv"] if options.opencv_python else []),
    )
